"""Quantizes activations to int16 and weights to int8, op by op.

    CONV_2D(x, w, b)  ->  DEQUANTIZE(CONV_2D(QUANTIZE(x), int8 w, int64 b))

Neighbours that both compute in integers pass them on directly. The stock 16x8 quantizer has the same
arithmetic, but crashes on some graphs and hands integers to float ops in others.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_quant import rounding
from modelbuild_quant.lite import editing
from modelbuild_quant.lite.float_model import TWIN_SUFFIX, layer_key
from modelbuild_quant.lite.kernels import DEQUANTIZE_VERSIONS, INT16_VERSIONS, KEEP_SCALE, QUANTIZE_VERSIONS
from modelbuild_quant.lite.ranges import LEAST_SHARE, Ranges, range_of
from modelbuild_tflite.toolkit import Model, flatbuffer

_TOP = 2**15 - 1
_FIXED_SCALES = dict.fromkeys(("LOGISTIC", "SOFTMAX", "TANH"), 2.0**-15)
#: The ops whose input 1 is weights: the positions of the activations and the bias, and the channel axis.
_WEIGHTED = {
    "CONV_2D": (0, 2, 0),
    "DEPTHWISE_CONV_2D": (0, 2, 3),
    "FULLY_CONNECTED": (0, 2, 0),
    "TRANSPOSE_CONV": (2, 3, 0),
}
#: Kernels round a much smaller rescaling factor to zero, which would lose a pruned channel's bias.
_LEAST_MULTIPLIER = 2.0**-24
_SCALE_OF_ZEROS = 2.0**-30


def has_kernel(model: Model, subgraph: Any, op: Any) -> bool:
    name = flatbuffer.op_name(model, op)
    if name not in INT16_VERSIONS or not all(
        map(editing.is_float, flatbuffer.tensors_at(subgraph, op.outputs))
    ):
        return False
    operands = {
        position: subgraph.tensors[index]
        for position, index in enumerate(op.inputs)
        if index >= 0 and editing.is_float(subgraph.tensors[index])
    }
    computed = [
        position for position, tensor in operands.items() if not flatbuffer.is_constant(model, tensor)
    ]
    if any(tensor.sparsity for tensor in operands.values()):
        return False
    if name in _WEIGHTED:
        return computed == [_WEIGHTED[name][0]]
    # These two would want their weights in int16, at twice the size.
    return name not in ("BATCH_MATMUL", "GATHER") or len(computed) == len(operands)


def quantize(
    model: Model, ranges: Ranges, kept_float: Collection[str], per_channel: bool, per_channel_dense: bool
) -> Model:
    """A copy that computes in integers, but for its inputs, its outputs and the layers of these keys."""
    model = flatbuffer.clone(model)
    for subgraph in model.subgraphs:
        rewriter = _Rewriter(model, subgraph, ranges)
        ops, subgraph.operators = subgraph.operators, []
        for op in ops:
            if layer_key(subgraph, op) in kept_float or not has_kernel(model, subgraph, op):
                rewriter.keep(op)
            else:
                is_dense = flatbuffer.op_name(model, op) == "FULLY_CONNECTED"
                rewriter.rewrite(op, per_channel_dense if is_dense else per_channel)
        editing.drop_unread_floats(model, subgraph)
    return model


def widen(model: Model, ranges: Ranges, keys: Collection[str]) -> None:
    """In an int8 model, have the float layers of these keys compute in int16."""
    subgraph, ranges = model.subgraphs[0], dict(ranges)
    rewriter = _Rewriter(model, subgraph, ranges)
    ops, subgraph.operators = subgraph.operators, []
    for op in ops:
        if flatbuffer.op_name(model, op) == "DEQUANTIZE":
            narrow, real = flatbuffer.tensors_at(subgraph, op.inputs + op.outputs)
            scale, zero_point = float(narrow.quantization.scale[0]), int(narrow.quantization.zeroPoint[0])
            ranges[flatbuffer.tensor_name(real)] = (-128 - zero_point) * scale, (127 - zero_point) * scale
        if layer_key(subgraph, op) in keys and has_kernel(model, subgraph, op):
            rewriter.rewrite(op, per_channel=True)
        else:
            rewriter.keep(op)
    # One integer type becomes the other directly.
    named = [(flatbuffer.op_name(model, op), op) for op in subgraph.operators]
    integers = {op.outputs[0]: op.inputs[0] for name, op in named if name == "DEQUANTIZE"}
    for name, op in named:
        if name in ("QUANTIZE", "SHAPE") and op.inputs[0] in integers:
            op.inputs = [integers[op.inputs[0]]]
    editing.drop_unread_floats(model, subgraph)


@dataclass
class _Rewriter:
    """Adds ops to a subgraph, in their order. Tensors go by their indices."""

    model: Model
    subgraph: Any
    ranges: Ranges
    #: The int16 form of each float activation, at the scale that it was first given.
    _twins: dict[int, int] = field(default_factory=dict)
    #: Constants and requantized activations, by the float tensor, the type and the scales.
    _copies: dict[tuple[int, str, bytes], int] = field(default_factory=dict)

    def keep(self, op: Any) -> None:
        if flatbuffer.op_name(self.model, op) == "SHAPE":  # It works on any type.
            op.inputs = [self._twins.get(index, index) for index in op.inputs]
        self.subgraph.operators.append(op)

    def rewrite(self, op: Any, per_channel: bool) -> None:
        name, tensors = flatbuffer.op_name(self.model, op), self.subgraph.tensors
        operands = [index for index in op.inputs if index >= 0 and editing.is_float(tensors[index])]
        if name in KEEP_SCALE:
            scale = max(map(self._scale, operands))
        else:
            scale = _FIXED_SCALES.get(name) or self._scale(op.outputs[0])
        if name in ("ADD", "SUB"):
            scale = max(scale, LEAST_SHARE * max(map(self._scale, operands)))
        if hasattr(op.builtinOptions, "potScaleInt16"):
            op.builtinOptions.potScaleInt16 = False

        if name in _WEIGHTED:
            self._narrow_weights(op, name, scale, per_channel)
        op.inputs = [
            self._at_scale(index, scale if name in KEEP_SCALE else self._scale(index))
            if index in operands
            else index
            for index in op.inputs
        ]
        results = op.outputs
        for index in results:
            self._twins[index] = self._add_activation(index, scale, TWIN_SUFFIX)
        op.outputs = [self._twins[index] for index in results]
        flatbuffer.set_op_version(
            self.model, op, max(INT16_VERSIONS[name], flatbuffer.op_version(self.model, op))
        )
        self.subgraph.operators.append(op)
        for index in results:
            self._add_op("DEQUANTIZE", DEQUANTIZE_VERSIONS["int16"], self._twins[index], index)

    def _narrow_weights(self, op: Any, name: str, result_scale: float, per_channel: bool) -> None:
        activations, bias, axis = _WEIGHTED[name]
        input_scale = self._scale(op.inputs[activations])
        least = _LEAST_MULTIPLIER * result_scale / input_scale
        rounded = rounding.to_integers(self._values(op.inputs[1]), 8, axis if per_channel else None, least)
        op.inputs[1] = self._add_constant(op.inputs[1], rounded.values, rounded.scales, axis)
        if bias < len(op.inputs) and op.inputs[bias] >= 0:
            scales = rounded.scales.reshape(-1) * np.float64(input_scale)
            steps = np.rint(self._values(op.inputs[bias]) / scales).astype(np.int64)
            op.inputs[bias] = self._add_constant(op.inputs[bias], steps, scales)

    def _scale(self, index: int) -> float:
        if index in self._twins:
            return float(self.subgraph.tensors[self._twins[index]].quantization.scale[0])
        low, high = range_of(self.model, self.subgraph.tensors[index], self.ranges) or (0, 0)
        return float(np.float32(max(-low, high) / _TOP)) or _SCALE_OF_ZEROS

    def _at_scale(self, index: int, scale: float) -> int:
        if flatbuffer.is_constant(self.model, self.subgraph.tensors[index]):
            return self._add_constant(
                index, np.asarray(np.rint(self._values(index) / scale), np.int16), scale
            )
        if index not in self._twins:
            self._twins[index] = self._quantized(index, self._scale(index))
        if scale == self._scale(index):
            return self._twins[index]
        if (key := (index, "int16", np.float32(scale).tobytes())) not in self._copies:
            self._copies[key] = self._quantized(self._twins[index], scale)
        return self._copies[key]

    def _quantized(self, index: int, scale: float) -> int:
        result = self._add_activation(index, scale, f"#{len(self.subgraph.tensors)}")
        self._add_op("QUANTIZE", QUANTIZE_VERSIONS["int16"], index, result)
        return result

    def _values(self, index: int) -> NDArray[Any]:
        return np.asarray(flatbuffer.constant(self.model, self.subgraph.tensors[index]))

    def _add_activation(self, index: int, scale: float, suffix: str) -> int:
        like = self.subgraph.tensors[index]
        name = flatbuffer.tensor_name(like) + suffix
        return flatbuffer.add_tensor(self.subgraph, like, "int16", name, 0, editing.affine(scale))

    def _add_constant(self, index: int, steps: NDArray[Any], scales: Any, axis: int = 0) -> int:
        like, parameters = self.subgraph.tensors[index], editing.affine(scales, axis=axis)
        if (key := (index, steps.dtype.name, parameters.scale.tobytes())) not in self._copies:
            name, buffer = flatbuffer.tensor_name(like), flatbuffer.add_buffer(self.model, steps)
            self._copies[key] = flatbuffer.add_tensor(self.subgraph, like, key[1], name, buffer, parameters)
        return self._copies[key]

    def _add_op(self, name: str, version: int, operand: int, result: int) -> None:
        self.subgraph.operators.append(flatbuffer.new_op(self.model, name, version, [operand], [result]))
