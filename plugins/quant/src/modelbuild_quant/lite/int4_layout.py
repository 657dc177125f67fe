"""Lays a model out so that int4 weights run as fast as float ones.

LiteRT has a fast int4 kernel only for dense layers, and a fast way to expand int8 weights. So the smallest
layers, which have few weights but often do most of the work, get int8, and other convolutions become dense:

    CONV_2D(x, w)  ->  FULLY_CONNECTED(CONCATENATION(a slice of x for each place of the kernel), w)
"""

from __future__ import annotations

import copy
import itertools
import math
from typing import Any

import numpy as np

from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.float_model import FloatModel
from modelbuild_quant.lite.matrices import Geometry
from modelbuild_quant.lite.variant import Draft
from modelbuild_quant.lite.weights import has_int4_kernel
from modelbuild_quant.scheme import Runtime, Scheme
from modelbuild_tflite.toolkit import flatbuffer, schema

#: The share of all weights that may get eight bits, and of the float size that this may bring the model to.
_MOST_PROMOTED, _MOST_SIZE = 0.15, 0.165
#: What a channel's scale and zero point take, and a layer's tensors and ops.
_CHANNEL_BYTES, _LAYER_BYTES = 12, 200
#: A smaller kernel would be outweighed by the ops that slice its input.
_WORTH_SLICING = 2**16


def fast_int4_draft(source: FloatModel, scheme: Scheme, runtime: Runtime) -> Draft:
    flow, chosen = Dataflow(flatbuffer.clone(source.model)), source.chosen_modes(scheme)
    layers = [op for op in flow.ops if flow.has_own_weights(op)]
    promoted = _smallest(flow, layers, source.size)
    for op in layers:
        is_int4 = chosen.get(flow.key(op), "weight_int8" if op in promoted else scheme.mode) == "weight_int4"
        if is_int4 and has_int4_kernel(scheme, runtime) and _can_be_dense(flow, op):
            _make_dense(flow, op)
    return Draft(flow.model, {}, modes={flow.key(op): "weight_int8" for op in promoted})


def _smallest(flow: Dataflow, layers: list[Any], float_bytes: int) -> list[Any]:
    def count(op: Any) -> int:
        return math.prod(flow.shape(op.inputs[1]))

    narrow = [op for op in layers if flow.op_name(op) != "DEPTHWISE_CONV_2D"]
    size = float_bytes - 3 * sum(map(count, layers)) - sum(map(count, narrow)) / 2
    size += sum(_CHANNEL_BYTES * flow.shape(op.outputs[0])[-1] + _LAYER_BYTES for op in layers)
    room = min(2 * (_MOST_SIZE * float_bytes - size), _MOST_PROMOTED * sum(map(count, narrow)))
    narrow.sort(key=count)
    return [
        op
        for op, total in zip(narrow, itertools.accumulate(map(count, narrow)), strict=True)
        if total <= room
    ]


def _can_be_dense(flow: Dataflow, op: Any) -> bool:
    if flow.op_name(op) != "CONV_2D" or len(sizes := flow.shape(op.inputs[0])) != 4:
        return False
    geometry = Geometry.of(flow, op)
    # The kernel reads two weights of a row at a time.
    if sizes[3] != geometry.shape[3] or math.prod(geometry.shape[1:]) % 2:
        return False
    is_pointwise = (*geometry.shape[1:3], *geometry.strides) == (1, 1, 1, 1)
    worth_slicing = math.prod(geometry.shape) >= _WORTH_SLICING and math.prod(geometry.shape[1:3]) <= 9
    return is_pointwise or (worth_slicing and min(sizes[1:]) > 0)


def _make_dense(flow: Dataflow, op: Any) -> None:
    geometry = Geometry.of(flow, op)
    is_pointwise = (*geometry.shape[1:3], *geometry.strides) == (1, 1, 1, 1)
    slicing = [] if is_pointwise else _slicing(flow, op, geometry)
    weights = copy.copy(flow.tensor(op.inputs[1]))
    weights.shape, weights.shapeSignature = [geometry.shape[0], math.prod(geometry.shape[1:])], None
    flow.subgraph.tensors[op.inputs[1]] = weights
    options = schema.FullyConnectedOptionsT(op.builtinOptions.fusedActivationFunction, keepNumDims=True)
    inputs = [slicing[-1].outputs[0] if slicing else op.inputs[0], *op.inputs[1:]]
    flow.replace(
        op, [*slicing, flatbuffer.new_op(flow.model, "FULLY_CONNECTED", 5, inputs, op.outputs, options)]
    )


def _slicing(flow: Dataflow, op: Any, geometry: Geometry) -> list[Any]:
    """Ops whose last result has, at each place of the convolution's output, all that the kernel sees."""
    ops: list[Any] = []

    def add(name: str, inputs: list[int], sizes: list[int], options: Any, *settings: Any) -> int:
        result = flow.add_activation(op, op.inputs[0])
        tensor, batch = flow.tensor(result), flow.shape(result)[0]
        tensor.shape, tensor.shapeSignature = [abs(batch), *sizes], [batch, *sizes]
        constants = [flow.add_constant(op, np.array(values, np.int32)) for values in settings]
        ops.append(flatbuffer.new_op(flow.model, name, 1, inputs + constants, [result], options))
        return result

    x, (_, height, width, channels) = op.inputs[0], flow.shape(op.inputs[0])
    if any(map(any, padding := geometry.padding(height, width))):
        height, width = height + sum(padding[1]), width + sum(padding[2])
        x = add("PAD", [x], [height, width, channels], schema.PadOptionsT(), padding)
    (rows, columns), (down, across) = flow.shape(op.outputs[0])[1:3], geometry.strides
    slices = []
    for row, column in np.ndindex(geometry.shape[1:3]):
        top, left = row * geometry.dilations[0], column * geometry.dilations[1]
        ends = [0, top + (rows - 1) * down + 1, left + (columns - 1) * across + 1, channels]
        options = schema.StridedSliceOptionsT(endMask=1)
        slices.append(
            add(
                "STRIDED_SLICE",
                [x],
                [rows, columns, channels],
                options,
                [0, top, left, 0],
                ends,
                [1, down, across, 1],
            )
        )
    if len(slices) > 1:
        add("CONCATENATION", slices, [rows, columns, channels * len(slices)], schema.ConcatenationOptionsT(3))
    return ops
