"""Runs a model by its inputs' and outputs' names, in real numbers, on any interpreter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from modelbuild_formats import Call, Interface, LoadedModel, Tensor
from modelbuild_tflite.details import FoldedPreprocessing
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


class RowByRow:
    """Lets a model whose batch is fixed at 1 take a larger one, a row at a time, as an app would."""

    def __init__(self, interpreter: Interpreter, interface: Interface) -> None:
        self._interpreter, self._interface = interpreter, interface

    def call(self, signature: str, inputs: Tensors) -> Tensors:
        ports = self._interface.signature(signature).inputs
        batched = {port.name for port in ports if port.shape and port.shape[0] in (1, None)}
        batched = {name for name in batched if len(inputs[name]) > 1}
        if not batched:
            return self._interpreter.call(signature, inputs)
        rows = [
            self._interpreter.call(
                signature, {**inputs, **{name: inputs[name][row, None] for name in batched}}
            )
            for row in range(min(len(inputs[name]) for name in batched))
        ]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


class RunningModel(LoadedModel):
    def __init__(
        self,
        start: Callable[[], Interpreter],
        interface: Interface,
        raw: bool = False,
        folded: FoldedPreprocessing | None = None,
    ) -> None:
        self._folded = folded
        self._start = start
        self._interface = interface
        self._raw = raw
        self._interpreter = start()

    def call(self, signature: str, inputs: Tensors) -> Tensors:
        if all(each.name != signature for each in self._interface.signatures):
            # The export drops aliases for an app that cannot take them.
            signature = self._interface.aliases.get(signature, signature)
        ports = self._interface.signature(signature)
        if self._folded and self._folded.folded_mean:
            inputs = {name: _pixels(values, self._folded) for name, values in inputs.items()}
        given = {port.name: stored(inputs[port.name], port) for port in ports.inputs}
        outputs = self._interpreter.call(signature, given)
        return {
            port.name: outputs[port.name] if self._raw else _real(outputs[port.name], port)
            for port in ports.outputs
        }

    def reset(self) -> None:
        # No interpreter's own reset returns resource variables to their saved values.
        if self._interface.state:
            self._interpreter = self._start()


def _pixels(value: NDArray[Any], folded: FoldedPreprocessing) -> NDArray[Any]:
    if value.dtype.kind != "f":
        return value
    pixels: NDArray[Any] = value * folded.folded_std + folded.folded_mean
    rgb = pixels[..., ::-1] if folded.folded_bgr else pixels
    return rgb.repeat(3, -1) if len(folded.folded_mean) == 1 else rgb


def stored(value: NDArray[Any], port: Tensor) -> NDArray[Any]:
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
