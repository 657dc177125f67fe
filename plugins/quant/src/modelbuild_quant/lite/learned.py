"""Takes the rounding out of a model from quantization-aware training, and keeps the ranges that it learned.

    x -> QUANTIZE -> DEQUANTIZE -> y     becomes     x, with the range that the QUANTIZE covered

Weights that went through such a pair are replaced by their rounded values.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from modelbuild_quant.lite import editing
from modelbuild_quant.lite.kernels import KEEP_SCALE
from modelbuild_tflite.toolkit import Model, flatbuffer

_FIXED_RANGES = {"LOGISTIC": (0.0, 1.0), "SOFTMAX": (0.0, 1.0), "TANH": (-1.0, 1.0), "RELU6": (0.0, 6.0)}


@dataclass
class Learned:
    #: By tensor name, with those that follow from them.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    #: False if a dense layer was trained with one scale. Only that one holds its weights exactly.
    per_channel_dense: bool = True


def remove_rounding(model: Model) -> Learned | None:
    """Edit the model. None if no activation of it has a learned range."""
    learned = Learned()
    for subgraph in model.subgraphs:
        for rounding, expansions in _pairs(model, subgraph):
            _remove(model, subgraph, rounding, expansions, learned)
    if not learned.ranges:
        return None
    for subgraph in model.subgraphs:
        _spread(model, subgraph, learned.ranges)
    flatbuffer.compact(model)
    return learned


def _pairs(model: Model, subgraph: Any) -> list[tuple[Any, list[Any]]]:
    """Each QUANTIZE to eight bits that only DEQUANTIZE ops read, with those."""
    readers = defaultdict(list)
    for op in subgraph.operators:
        for index in op.inputs:
            readers[index].append(op)
    return [
        (op, readers[op.outputs[0]])
        for op in subgraph.operators
        if flatbuffer.op_name(model, op) == "QUANTIZE"
        and editing.is_float(subgraph.tensors[op.inputs[0]])
        and flatbuffer.dtype_name(subgraph.tensors[op.outputs[0]]) in ("int8", "uint8")
        and op.outputs[0] not in subgraph.outputs
        and {flatbuffer.op_name(model, reader) for reader in readers[op.outputs[0]]} == {"DEQUANTIZE"}
    ]


def _remove(model: Model, subgraph: Any, rounding: Any, expansions: list[Any], learned: Learned) -> None:
    (real,), results = rounding.inputs, {op.outputs[0] for op in expansions}
    tensor, stored = subgraph.tensors[real], subgraph.tensors[rounding.outputs[0]]
    parameters, limits = stored.quantization, np.iinfo(flatbuffer.dtype_name(stored))
    low, high = (
        (limit - np.asarray(parameters.zeroPoint)) * parameters.scale for limit in (limits.min, limits.max)
    )
    subgraph.operators = [op for op in subgraph.operators if op is not rounding and op not in expansions]
    if (weights := flatbuffer.constant(model, tensor)) is None:
        learned.ranges.setdefault(flatbuffer.tensor_name(tensor), (float(low.min()), float(high.max())))
    else:
        along = [-1 if axis == parameters.quantizedDimension else 1 for axis in range(weights.ndim)]
        scales, low, high = (np.reshape(each, along) for each in (parameters.scale, low, high))
        rounded = np.asarray(np.rint(weights.clip(low, high) / scales) * scales, np.float32)
        real = flatbuffer.add_constant(model, subgraph, rounded, flatbuffer.tensor_name(stored))
        readers = (
            flatbuffer.op_name(model, op) for op in subgraph.operators if results.intersection(op.inputs)
        )
        learned.per_channel_dense &= scales.size > 1 or "FULLY_CONNECTED" not in readers
    for op in subgraph.operators:
        op.inputs = [real if index in results else index for index in op.inputs]
    subgraph.outputs = [real if index in results else index for index in subgraph.outputs]
    for definition in model.signatureDefs:
        for port in definition.outputs if model.subgraphs[definition.subgraphIndex] is subgraph else ():
            port.tensorIndex = real if port.tensorIndex in results else port.tensorIndex


def _spread(model: Model, subgraph: Any, ranges: dict[str, tuple[float, float]]) -> None:
    """Training learns no range across an op that only moves values, or for one whose range is fixed."""

    def names(indices: list[int]) -> list[str]:
        tensors = filter(editing.is_float, flatbuffer.tensors_at(subgraph, indices))
        return [
            flatbuffer.tensor_name(tensor) for tensor in tensors if not flatbuffer.is_constant(model, tensor)
        ]

    def hand_on(sources: list[str], targets: list[str]) -> None:
        if sources and all(name in ranges for name in sources):
            lows, highs = zip(*(ranges[name] for name in sources), strict=True)
            for name in targets:
                ranges.setdefault(name, (min(lows), max(highs)))

    ops = [(flatbuffer.op_name(model, op), op) for op in subgraph.operators]
    for name, op in ops:
        if name in KEEP_SCALE or name == "RELU":
            hand_on(names(op.inputs), names(op.outputs))
        elif name in _FIXED_RANGES:
            ranges.setdefault(names(op.outputs)[0], _FIXED_RANGES[name])
    for name, op in reversed(ops):
        if name in KEEP_SCALE or name in ("RELU", "RELU6"):
            hand_on(names(op.outputs), names(op.inputs))
