"""The TFLite Micro interpreter, built for the host. It comes with the `micro` extra."""

from __future__ import annotations

import importlib.util
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import Interface
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import TfliteDetails
from modelbuild_tflite.native_output import captured_stderr

T = TypeVar("T")

INSTALL_HINT = "install the `micro` extra"


def is_installed() -> bool:
    return importlib.util.find_spec("tflite_micro") is not None


class MicroInterpreter:
    def __init__(self, content: bytes, interface: Interface, arena_bytes: int | None = None) -> None:
        """Load a model into an arena: by default the measured one, so that a check also proves its size."""
        from tflite_micro.python.tflite_micro import runtime

        size = arena_bytes or interface.details_as(TfliteDetails).arena_bytes or ample_arena(content)
        self._signature = interface.signature()
        self._interpreter = _explained(lambda: runtime.Interpreter.from_bytes(content, arena_size=size))

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        for place, port in enumerate(self._signature.inputs):
            self._interpreter.set_input(inputs[port.name], place)
        _explained(self._invoke)
        outputs = enumerate(self._signature.outputs)
        return {port.name: np.array(self._interpreter.get_output(place)) for place, port in outputs}

    def used_arena_bytes(self) -> int:
        with captured_stderr() as lines:
            self._interpreter.print_allocations()
        return int(re.findall(r"Arena allocation total (\d+) bytes", "\n".join(lines))[0])

    def _invoke(self) -> None:
        if self._interpreter.invoke():
            raise RuntimeError("an op failed")


def ample_arena(content: bytes) -> int:
    """Room for every tensor at once, with its bookkeeping. Pages that are never touched cost nothing."""
    tensors = [tensor for subgraph in flatbuffer.parse(content).subgraphs for tensor in subgraph.tensors]
    elements = sum(math.prod(flatbuffer.indices(tensor.shape)) for tensor in tensors)
    return min(2**16 + 1024 * len(tensors) + 8 * elements, 2**30)


def _explained(action: Callable[[], T]) -> T:
    """Micro prints why it failed, and raises an exception that only says that it did."""
    try:
        with captured_stderr() as lines:
            return action()
    except (RuntimeError, ValueError) as error:
        raise refusal(lines, str(error)) from error


def refusal(printed: Iterable[str], fallback: str) -> BuildError:
    causes = [re.sub(r"^\S*/", "", line.strip()) for line in printed if line.strip()]
    return BuildError(
        f"TFLite Micro cannot run the model: {'; '.join(causes[:3]) or fallback}",
        hint="Micro's kernels take float32 or int8 tensors, and not every op takes both",
        code="micro_unsupported",
        key="options.runtime",
    )
