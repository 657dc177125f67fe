"""Ops that onnxruntime's optimizer writes."""

from __future__ import annotations

import tensorflow as tf

from modelbuild_onnx_source.ops.activations import gelu, swish
from modelbuild_onnx_source.ops.normalization import layer_normalization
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
