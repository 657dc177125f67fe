"""From onnxruntime's optimizer and quantizer."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, Literal

import tensorflow as tf

from modelbuild_onnx_source.ops.activations import gelu, leaky_relu, sigmoid, swish
from modelbuild_onnx_source.ops.arithmetic import mul
from modelbuild_onnx_source.ops.matrices import gemm
from modelbuild_onnx_source.ops.normalization import layer_normalization
from modelbuild_onnx_source.ops.pooling import global_average_pool
from modelbuild_onnx_source.ops.quantization import dequantize_linear, quantize_linear
from modelbuild_onnx_source.ops.slicing import concat
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, elementwise


def _sum(x: Value, *terms: Value | None) -> Value:
    for term in filter(None, terms):
        x = elementwise(tf.add, x, term)
    return x


@op("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def bias_gelu(x: Value, bias: Value | None = None) -> Value:
    return gelu(_sum(x, bias))


@op("com.microsoft.FastGelu")
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return gelu(_sum(x, bias), approximate="tanh")


@op("com.microsoft.QuickGelu")
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return swish(x, alpha=alpha)


@op("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Value, ...]:
    total = _sum(x, bias, skip)
    return *layer_normalization(total, gamma, beta, epsilon=epsilon), total


def _in_float(function: Callable[..., Value], *operands: Any) -> Value:
    """Each input comes with its scale and zero point, and the result's two follow."""
    *inputs, result = (operands[start : start + 3] for start in range(0, len(operands), 3))
    real = function(*itertools.starmap(dequantize_linear, inputs))
    return quantize_linear(real, *result, output_dtype=operands[0].dtype)


@op("com.microsoft.QLinearAdd")
def qlinear_add(*operands: Value | None) -> Value:
    return _in_float(_sum, *operands)


@op("com.microsoft.QLinearMul")
def qlinear_mul(*operands: Value | None) -> Value:
    return _in_float(mul, *operands)


@op("com.microsoft.QLinearSigmoid")
def qlinear_sigmoid(*operands: Value | None) -> Value:
    return _in_float(sigmoid, *operands)


@op("com.microsoft.QLinearLeakyRelu")
def qlinear_leaky_relu(*operands: Value | None, alpha: float = 0.01) -> Value:
    return _in_float(lambda x: leaky_relu(x, alpha=alpha), *operands)


@op("com.microsoft.QLinearGlobalAveragePool")
def qlinear_global_average_pool(*operands: Value | None, channels_last: Literal[0] = 0) -> Value:
    return _in_float(global_average_pool, *operands)


@op("com.microsoft.QLinearConcat")
def qlinear_concat(scale: Value, zero: Value, *operands: Value | None, axis: int) -> Value:
    return _in_float(lambda *parts: concat(*parts, axis=axis), *operands, scale, zero)


@op("com.microsoft.QGemm")
def qgemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    with sizes.ahead_of_time(a_scale.data, b.data, b_scale.data, b_zero.data, c and c.data):
        weights = dequantize_linear(b, b_scale, b_zero, axis=1 - transB)
        bias = c and mul(c.cast(tf.float32), mul(a_scale, b_scale))
    x = dequantize_linear(a, a_scale, a_zero)
    result = gemm(x, weights, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return quantize_linear(result, scale, zero) if scale else result
