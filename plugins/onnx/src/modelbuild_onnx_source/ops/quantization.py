"""Quantized ops.

They are computed in float32, and round where the source does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import ml_dtypes
import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.convolution import conv
from modelbuild_onnx_source.ops.matrices import matmul
from modelbuild_onnx_source.ops.windows import AutoPad
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Unsupported
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, constant, elementwise

_EXACT_SUMS = "sums are exact up to 2^24"


def _spread(numbers: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """Scales or zero points in float32, shaped to broadcast over the tensor that they describe."""
    numbers = numbers.cast(tf.float32)
    if block_size:
        with sizes.ahead_of_time(numbers.data, x.shape[axis]):
            blocks = tf.range(sizes.scalar(x.shape[axis])) // block_size
            return Value(tf.gather(numbers.tensor(), blocks, axis=x.axis(axis)))
    if sizes.product(numbers.shape) == 1:
        return numbers.reshaped([])
    return (
        numbers
        if numbers.rank > 1
        else numbers.reshaped([*numbers.shape, *[1] * (x.rank - x.axis(axis) - 1)])
    )


def _centred(x: Value, zero: Value | None, axis: int, block_size: int = 0) -> Value:
    x = x.cast(tf.float32)
    if zero is None or (zero.is_constant and not zero.data.any()):
        return x
    with sizes.ahead_of_time(x.data, zero.data):
        return elementwise(tf.subtract, x, _spread(zero, x, axis, block_size))


@op(
    "DequantizeLinear",
    "com.microsoft.DequantizeLinear",
    limits="types of under 8 bits and float8 only as constants",
)
def dequantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: tf.DType | None = None,
) -> Value:
    result = elementwise(
        tf.multiply, _centred(x, zero, axis, block_size), _spread(scale, x, axis, block_size)
    )
    return result.cast(output_dtype or scale.dtype)


@op("QuantizeLinear", "com.microsoft.QuantizeLinear", limits="to integers")
def quantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: tf.DType | None = None,
    precision: Literal[0, 1] = 0,
    saturate: int = 1,
) -> Value:
    name = zero.type_name if zero else output_dtype.name if output_dtype else "uint8"
    if "int" not in name:
        raise Unsupported(f"is not supported on the type {name}")
    limits = ml_dtypes.iinfo(np.dtype(name))
    steps = elementwise(tf.realdiv, x.cast(tf.float32), _spread(scale, x, axis, block_size)).map(tf.round)
    if zero is not None:
        steps = elementwise(tf.add, steps, _spread(zero, x, axis, block_size))
    held = steps.map(lambda tensor: tf.minimum(tf.maximum(tensor, float(limits.min)), float(limits.max)))
    return held.cast(tf.as_dtype(name) if limits.bits >= 8 else tf.int8)


@op("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Value) -> tuple[Value, Value, Value]:
    low, high = tf.minimum(tf.reduce_min(x.stored), 0), tf.maximum(tf.reduce_max(x.stored), 0)
    scale = tf.where(high == low, 1.0, (high - low) / 255)
    zero = Value(tf.round(tf.minimum(-low / scale, 255))).cast(tf.uint8)
    return quantize_linear(x, Value(scale), zero), Value(scale), zero


@op("MatMulInteger", limits=_EXACT_SUMS)
def matmul_integer(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Value:
    return matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1)).cast(tf.int32)


@op("QLinearMatMul", limits=_EXACT_SUMS)
def qlinear_matmul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    sums = matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))
    return _requantized(sums, _spread(a_scale, sums, -2), _spread(b_scale, sums, -1), scale, zero)


def _requantized(sums: Value, first: Value, second: Value, scale: Value, zero: Value) -> Value:
    with sizes.ahead_of_time(first.data, second.data, scale.data):
        gain = elementwise(lambda a, b, c: a * b / c, first, second, scale.cast(tf.float32).reshaped([]))
    return quantize_linear(elementwise(tf.multiply, sums, gain), constant(1, tf.float32), zero)


@op("ConvInteger", limits=_EXACT_SUMS)
def conv_integer(
    x: Value,
    weights: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    sums = conv(
        _centred(x, x_zero, 1), _centred(weights, w_zero, 0), group=group, kernel_shape=kernel_shape, **window
    )
    return sums.cast(tf.int32)


@op("QLinearConv", limits=_EXACT_SUMS)
def qlinear_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weights: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    operands = _centred(x, x_zero, 1), _centred(weights, w_zero, 0), bias and bias.cast(tf.float32)
    sums = conv(*operands, group=group, kernel_shape=kernel_shape, **window)
    return _requantized(sums, _spread(x_scale, sums, 1), _spread(w_scale, sums, 1), scale, zero)
