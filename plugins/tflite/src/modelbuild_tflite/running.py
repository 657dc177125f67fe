"""Runs a model by its inputs' and outputs' names, in real numbers, on any interpreter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from modelbuild_formats import Call, Interface, LoadedModel, Tensor
from modelbuild_tflite.litert import LiteRtInterpreter

Tensors = Mapping[str, NDArray[Any]]


class Interpreter(Protocol):
    def call(self, signature: str, inputs: Tensors) -> Tensors:
        """Run a signature on tensors of the types that the model stores."""


def run_calls(model: Path | bytes, interface: Interface, calls: Iterable[Call]) -> Iterator[Call]:
    """Each call's outputs on LiteRT. Floats are quantized on the way in, and outputs are real values."""
    running = RunningModel(lambda: LiteRtInterpreter(model), interface)
    for index, call in enumerate(calls):
        if call.reset and index:
            running.reset()
        yield Call(call.signature, running.call(call.signature, call.tensors), call.reset)


class RunningModel(LoadedModel):
    def __init__(self, start: Callable[[], Interpreter], interface: Interface, raw: bool = False) -> None:
        self._start = start
        self._interface = interface
        self._raw = raw
        self._interpreter = start()

    def call(self, signature: str, inputs: Tensors) -> Tensors:
        ports = self._interface.signature(signature)
        stored = {port.name: _stored(inputs[port.name], port) for port in ports.inputs}
        outputs = self._interpreter.call(signature, stored)
        return {
            port.name: outputs[port.name] if self._raw else _real(outputs[port.name], port)
            for port in ports.outputs
        }

    def reset(self) -> None:
        # No interpreter's own reset returns resource variables to their saved values.
        if self._interface.state:
            self._interpreter = self._start()


def _stored(value: NDArray[Any], port: Tensor) -> NDArray[Any]:
    if port.dtype == "string":
        return value
    if port.scale is not None and value.dtype.kind == "f":
        limits = np.iinfo(port.dtype)
        steps = np.rint(value.astype(np.float64) / port.scale) + (port.zero_point or 0)
        value = np.clip(steps, limits.min, limits.max)
    return np.asarray(value, port.dtype, order="C")


def _real(value: NDArray[Any], port: Tensor) -> NDArray[Any]:
    if port.scale is None:
        return value
    return np.asarray((value.astype(np.float32) - (port.zero_point or 0)) * port.scale, np.float32)
