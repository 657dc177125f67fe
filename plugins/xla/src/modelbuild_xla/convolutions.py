"""Reading a convolution's attributes, and writing out the kind that XLA's CPU kernels are slow at."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from modelbuild_xla import modules
from modelbuild_xla.dtypes import BY_MLIR
from modelbuild_xla.jaxlib_api import Module, Operation, Value, ir, stablehlo

_MOST_TAPS = 64


@dataclass(frozen=True)
class Convolution:
    """The attributes, with their defaults filled in. Each list has an entry for each spatial axis."""

    #: Which axis is which, in the input, the kernel and the output.
    axes: Any
    groups: int
    strides: list[int]
    padding: list[list[int]]
    input_dilation: list[int]
    kernel_dilation: list[int]
    is_reversed: list[bool]

    @classmethod
    def of(cls, op: Operation) -> Convolution:
        axes = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
        rank = len(axes.input_spatial_dimensions)
        padding = np.array(op.attributes.get("padding", [(0, 0)] * rank)).reshape(rank, 2).tolist()
        strides, input_dilation, kernel_dilation = (
            list(op.attributes.get(name, [1] * rank))
            for name in ("window_strides", "lhs_dilation", "rhs_dilation")
        )
        is_reversed = list(op.attributes.get("window_reversal", [False] * rank))
        groups = op.attributes["feature_group_count"].value
        return cls(axes, groups, strides, padding, input_dilation, kernel_dilation, is_reversed)

    def input_padding(self) -> list[list[int]]:
        """What goes before, after and between the elements, along every axis of the input."""
        amounts = [[0] * (len(self.strides) + 2) for _ in range(3)]
        for axis, (low, high), dilation in zip(
            self.axes.input_spatial_dimensions, self.padding, self.input_dilation, strict=True
        ):
            amounts[0][axis], amounts[1][axis], amounts[2][axis] = low, high, dilation - 1
        return amounts


def expand_depthwise(module: Module) -> None:
    """Write each depthwise convolution of a static module as a sum, which compiles to one vectorized loop.

    convolution(x, w)  ->  p = pad(x);  p[0:-2, 0:-2] * w[0, 0] + p[0:-2, 1:-1] * w[0, 1] + ...
    """
    with modules.editing(module):
        for op in list(modules.operations(module.operation)):
            if op.name == "stablehlo.convolution" and _is_depthwise(op, Convolution.of(op)):
                with ir.InsertionPoint(op):
                    modules.replace(op, [_sum_of_taps(op, Convolution.of(op))])


def _is_depthwise(op: Operation, conv: Convolution) -> bool:
    types, axes = [value.type for value in (*op.operands, op.result)], conv.axes
    if not all(each.has_static_shape for each in types) or 0 in op.result.type.shape:
        return False
    image, kernel, output = (each.shape for each in types)
    return (
        {str(each.element_type) for each in types} in ({"f32"}, {"f64"})
        and 1 < conv.groups == image[axes.input_feature_dimension] == output[axes.output_feature_dimension]
        and axes.input_spatial_dimensions == axes.output_spatial_dimensions
        and axes.input_feature_dimension == axes.output_feature_dimension
        and math.prod(kernel) <= _MOST_TAPS * conv.groups
        and not any(conv.is_reversed)
    )


def _sum_of_taps(op: Operation, conv: Convolution) -> Value:
    (image, kernel), result, axes = op.operands, op.result.type, conv.axes
    zero = stablehlo.constant(modules.dense(np.zeros((), BY_MLIR[str(result.element_type)].numpy)))
    padded = stablehlo.pad(image, zero, *conv.input_padding())
    channels = modules.tensor_type((conv.groups,), result.element_type)
    terms = []
    for tap in product(*(range(kernel.type.shape[axis]) for axis in axes.kernel_spatial_dimensions)):
        start, limit, steps = [0] * result.rank, list(result.shape), [1] * result.rank
        first, last = [0] * result.rank, list(kernel.type.shape)
        for n, axis in enumerate(axes.input_spatial_dimensions):
            start[axis], steps[axis] = tap[n] * conv.kernel_dilation[n], conv.strides[n]
            limit[axis] = start[axis] + (result.shape[axis] - 1) * steps[axis] + 1
            kernel_axis = axes.kernel_spatial_dimensions[n]
            first[kernel_axis], last[kernel_axis] = tap[n], tap[n] + 1
        weights = stablehlo.reshape(channels, stablehlo.slice(kernel, first, last, [1] * result.rank))
        wide = stablehlo.broadcast_in_dim(result, weights, [axes.output_feature_dimension])
        terms.append(stablehlo.multiply(stablehlo.slice(padded, start, limit, steps), wide))
    return reduce(stablehlo.add, terms)
