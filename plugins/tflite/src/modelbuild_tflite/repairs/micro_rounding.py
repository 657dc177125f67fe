"""A quantization-aware model that is built in float rounds through uint8, and its weights by channel.

Micro's QUANTIZE does neither.

before: DEQUANTIZE(QUANTIZE(weights)), DEQUANTIZE(QUANTIZE(x) to uint8)
after:  the rounded weights, DEQUANTIZE(QUANTIZE(x) to int8)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from modelbuild_formats import Repair
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model, schema

#: A subgraph, a QUANTIZE, and the ops that take its result.
_Pair = tuple[Any, Any, list[Any]]


class MicroRounding(Repair[Model, _Pair]):
    name = "micro_rounding"

    def find(self, model: Model) -> list[_Pair]:
        pairs = []
        for subgraph, op in flatbuffer.operators(model):
            if flatbuffer.op_name(model, op) != "QUANTIZE" or op.outputs[0] in subgraph.outputs:
                continue
            types = [flatbuffer.dtype_name(subgraph.tensors[index]) for index in (*op.inputs, *op.outputs)]
            users = [other for other in subgraph.operators if op.outputs[0] in other.inputs]
            if types == ["float32", "uint8"] and {flatbuffer.op_name(model, each) for each in users} == {
                "DEQUANTIZE"
            }:
                pairs.append((subgraph, op, users))
        return pairs

    def rewrite(self, model: Model, pairs: Sequence[_Pair]) -> str:
        for subgraph, op, users in pairs:
            rounded = subgraph.tensors[op.outputs[0]]
            weights = flatbuffer.constant(model, subgraph.tensors[op.inputs[0]])
            if weights is None:
                rounded.type = schema.TensorType.INT8
                rounded.quantization.zeroPoint = np.asarray(rounded.quantization.zeroPoint) - 128
                for each in (op, *users):
                    flatbuffer.set_op_version(model, each, 2)
                continue
            buffer = flatbuffer.add_buffer(model, _rounded(weights, rounded.quantization))
            for each in users:
                folded = subgraph.tensors[each.outputs[0]]
                folded.buffer, folded.shape, folded.hasRank = buffer, list(weights.shape), True
            subgraph.operators = [each for each in subgraph.operators if each not in (op, *users)]
        return "wrote the learned rounding in forms that Micro has; `quantization: int8` is far smaller"


def _rounded(weights: Any, quantization: Any) -> Any:
    shape = [-1 if axis == quantization.quantizedDimension else 1 for axis in range(weights.ndim)]
    scale, zero = (np.reshape(each, shape) for each in (quantization.scale, quantization.zeroPoint))
    return ((np.clip(np.round(weights / scale) + zero, 0, 255) - zero) * scale).astype(np.float32)
