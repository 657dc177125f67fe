"""What each layer of an integer model loses by itself, whatever error its inputs bring along."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_formats import Call
from modelbuild_quant.lite import editing, native
from modelbuild_quant.lite.float_model import layer_key, op_key
from modelbuild_quant.lite.ranges import reached_tensors
from modelbuild_quant.lite.runnable import runnable_part
from modelbuild_tflite.toolkit import Model, flatbuffer

#: Outputs of these are probabilities, of which the small ones need not be exact.
_PROBABILITIES = ("SOFTMAX", "LOGISTIC")
#: Values this small are zero but for float rounding, like the mean of a normalized tensor.
_NEGLIGIBLE = 1e-6


@dataclass
class _Rounding:
    """A tensor that a layer rounds, and the sums of squares seen in each of its channels."""

    layer_key: str
    subgraph: int
    index: int
    rounded: Any
    by_channel: bool
    values: Any = 0.0
    errors: Any = 0.0

    def add(self, values: NDArray[Any]) -> None:
        parameters, limits = self.rounded.quantization, np.iinfo(flatbuffer.dtype_name(self.rounded))
        shape = [-1 if axis == parameters.quantizedDimension else 1 for axis in range(values.ndim)]
        scales, zero_point = np.reshape(parameters.scale, shape), int(parameters.zeroPoint[0])
        steps = np.rint(values / scales).clip(limits.min - zero_point, limits.max - zero_point)
        others = tuple(range(values.ndim - self.by_channel))
        self.values += (np.square(values) + _NEGLIGIBLE**2).sum(others)
        self.errors += np.square(steps * scales - values).sum(others)

    def squared_error(self) -> float:
        return float(np.mean(np.nan_to_num(self.errors / np.maximum(self.values, 1e-30))))


def layer_losses(reference: Model, quantized: Model, calls: Sequence[Call]) -> dict[str, float]:
    """By layer key: the relative errors from rounding its weights and its activations, in quadrature."""
    model = runnable_part(reference)
    roundings = list(_roundings(model, quantized))
    activations, entries = [], {each.subgraphIndex for each in model.signatureDefs}
    for rounding in roundings:
        subgraph = model.subgraphs[rounding.subgraph]
        if (weights := flatbuffer.constant(model, subgraph.tensors[rounding.index])) is not None:
            rounding.add(weights)
        # A branch's arguments point into its caller's memory, which may be freed by the end of the call.
        elif rounding.subgraph in entries or rounding.index not in flatbuffer.indices(subgraph.inputs):
            activations.append(rounding)

    interpreter = native.preserving_interpreter(flatbuffer.to_bytes(model))
    # The tensors of a branch that was not taken, or of another signature, hold stale or no values.
    reached = reached_tensors(model, calls) if len(model.subgraphs) > 1 else None
    for call in calls:
        interpreter.get_signature_runner(call.signature)(**call.tensors)
        names = next(reached) if reached else None
        for rounding in activations:
            tensor = model.subgraphs[rounding.subgraph].tensors[rounding.index]
            if names is None or flatbuffer.tensor_name(tensor) in names:
                with contextlib.suppress(ValueError):  # Its memory was released after the call.
                    rounding.add(interpreter.get_tensor(rounding.index, rounding.subgraph))
    squares: dict[str, float] = defaultdict(float)
    for rounding in roundings:
        squares[rounding.layer_key] += rounding.squared_error()
    return {key: math.sqrt(square) for key, square in squares.items()}


def _roundings(model: Model, quantized: Model) -> Iterator[_Rounding]:
    originals = {
        (op_key(subgraph, op), flatbuffer.op_name(model, op)): (number, op)
        for number, subgraph in enumerate(model.subgraphs)
        for op in subgraph.operators
    }
    outputs = {
        (each.subgraphIndex, port.tensorIndex) for each in model.signatureDefs for port in each.outputs
    }
    for subgraph in quantized.subgraphs:
        layers = [op for op in subgraph.operators if flatbuffer.op_name(quantized, op) != "QUANTIZE"]
        results = {index for op in layers for index in op.outputs}
        for op in layers:
            key, name = op_key(subgraph, op), flatbuffer.op_name(quantized, op)
            if (key, name) not in originals:
                continue
            number, original = originals[key, name]
            for before, after in _rounded_places(subgraph, original, op, results):
                if editing.is_float(model.subgraphs[number].tensors[before]):
                    # An output's channels count alike, so that a score cannot hide behind a coordinate.
                    by_channel = (number, before) in outputs and name not in _PROBABILITIES
                    yield _Rounding(
                        layer_key(subgraph, op), number, before, subgraph.tensors[after], by_channel
                    )


def _rounded_places(subgraph: Any, original: Any, op: Any, results: set[int]) -> list[tuple[int, int]]:
    """The float and the integer index of each tensor that this op is the first to have rounded."""
    places = [pair for pair in zip(original.inputs, op.inputs, strict=False) if pair[1] not in results]
    # An op that only moves values keeps their scale.
    kept = {_scales(subgraph.tensors[index]) for index in op.inputs if index in results} - {()}
    for before, after in zip(original.outputs, op.outputs, strict=False):
        if kept != {_scales(subgraph.tensors[after])}:
            places.append((before, after))
    return [pair for pair in places if min(pair) >= 0 and _scales(subgraph.tensors[pair[1]])]


def _scales(tensor: Any) -> tuple[float, ...]:
    narrow = flatbuffer.is_quantized(tensor) and flatbuffer.dtype_name(tensor) in ("int8", "int16")
    return tuple(tensor.quantization.scale) if narrow else ()
