"""What every kind of source has in common once it is loaded."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild_formats import CannotRun, LoadedModel
from modelbuild_tf.details import TfDetails
from modelbuild_tf.errors import cause
from modelbuild_tf.graph import Node
from modelbuild_tf.graph.reading import Locations

#: Starts the shared name of a variable that stands for an input of kind `resource`.
INPUT_VARIABLE = "input_variable/"


@dataclass(frozen=True)
class Input:
    tensor: str
    dtype: tf.DType
    shape: tf.TensorShape
    kind: str = "parameter"
    #: The constant that it is bound to.
    value: NDArray[Any] | None = None


@dataclass(frozen=True)
class Entry:
    """A signature: tensors of a graph, by the names and in the order that users know."""

    name: str
    inputs: Mapping[str, Input]
    outputs: Mapping[str, str]
    #: Nodes to run for their effects.
    targets: Sequence[str] = ()

    def arguments(self, given: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Every input's value for one call, in the type that the source takes."""
        return {
            name: np.asarray(given[name] if port.value is None else port.value, port.dtype.as_numpy_dtype)
            for name, port in self.inputs.items()
        }


@dataclass
class Source:
    entries: list[Entry]
    details: TfDetails = field(default_factory=TfDetails, kw_only=True)
    #: The files that the model may read, by the path that it has for each.
    assets: Sequence[bytes] = field(default=(), kw_only=True)

    def graph(self, entry: Entry) -> tuple[tf.compat.v1.GraphDef, Locations]:
        raise NotImplementedError

    def graph_defs(self) -> list[tf.compat.v1.GraphDef]:
        """The graphs of all signatures, for a look at their ops."""
        raise NotImplementedError

    def saved_values(self, resources: Sequence[Node]) -> dict[Node, list[NDArray[Any]]]:
        """Each variable's value, and each table's keys and values."""
        raise NotImplementedError

    def open(self) -> LoadedModel:
        """The source, running in TensorFlow."""
        raise NotImplementedError


def failed_call(error: tf.errors.OpError) -> Exception:
    """Tells a kernel that the CPU lacks from inputs that the model rejects."""
    if re.search(r"No (OpKernel was )?registered|only supports? (the )?NHWC", error.message):
        return CannotRun(f"TensorFlow cannot run the source on a CPU: {cause(error, 120)}")
    return ValueError(cause(error))
