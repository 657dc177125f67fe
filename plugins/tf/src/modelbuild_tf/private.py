"""Everything that this plugin takes from outside the public APIs of TensorFlow and Keras."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_debug_info_pb2 import GraphDebugInfo
from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import op_def_library, op_def_registry

__all__ = [
    "AssetFileDef",
    "FunctionDef",
    "GraphDebugInfo",
    "OpDef",
    "OpList",
    "SavedModel",
    "VariableDef",
    "attr_value",
    "find_op_def",
    "keras3_backend",
    "keras_operations",
    "quick_keras_loading",
    "register_op_defs",
]


def find_op_def(op: str) -> OpDef | None:
    return op_def_registry.get(op)


def attr_value(value: Any, kind: str, name: str) -> Any:
    """A Python value as an AttrValue of a kind such as `list(type)`."""
    return op_def_library.value_to_attr_value(value, kind, name)


def register_op_defs(texts: Sequence[str]) -> None:
    """An invalid or repeated definition ends the process."""
    from tensorflow.lite.python.convert import register_custom_opdefs

    register_custom_opdefs(list(texts))


def keras3_backend() -> Any:
    """What `tf.keras.backend` is under Keras 3: the functions that Keras 2's backend had."""
    from keras._tf_keras.keras import backend

    return backend


@functools.cache
def keras_operations() -> dict[str, type]:
    """The classes behind `keras.ops`, which stand among a functional model's layers, by name."""
    from keras import Operation
    from keras.src.ops import core, image, linalg, math, nn, numpy

    members = (item for module in (core, image, linalg, math, nn, numpy) for item in vars(module).items())
    return {name: each for name, each in members if isinstance(each, type) and issubclass(each, Operation)}


@contextmanager
def quick_keras_loading() -> Iterator[None]:
    """Spares Keras 3 some needless work. Only for a model that has just Keras's own layers."""
    from keras.initializers import VarianceScaling
    from keras.src.saving import saving_lib
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager import context

    def blank(self: Any, shape: Sequence[int], dtype: str | None = None) -> Any:
        """Every weight is read from the file next, so random ones need not be drawn."""
        return np.zeros(shape, dtype)

    draw, skipped = VarianceScaling.__call__, saving_lib.get_attr_skipset
    # Keras means to cache the second, but looks it up under another name than it stores it.
    VarianceScaling.__call__, saving_lib.get_attr_skipset = blank, functools.cache(skipped)
    # Else TensorFlow wraps each op that makes a variable in a function, and optimizes that.
    context.ensure_initialized()
    pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction(context.context()._handle, False)
    try:
        yield
    finally:
        pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction(context.context()._handle, True)
        VarianceScaling.__call__, saving_lib.get_attr_skipset = draw, skipped


def is_tensor_op(name: str) -> bool:
    """Whether an exported name, such as `math.add`, is a function that Keras 2 can record as a layer."""
    from tensorflow.python.util import dispatch, tf_export

    return hasattr(tf_export.get_symbol_from_name(name), dispatch.FALLBACK_DISPATCH_ATTR)
