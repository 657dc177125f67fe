"""Activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.arithmetic import arithmetic
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Unsupported
from modelbuild_onnx_source.translation.table import Site, op
from modelbuild_onnx_source.translation.values import Value, elementwise


@op("Relu")
def relu(x: Value) -> Value:
    return x.map(tf.nn.relu) if x.dtype.is_floating else arithmetic(lambda tensor: tf.maximum(tensor, 0), x)


@op("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return x.map(lambda tensor: tf.nn.leaky_relu(tensor, alpha))


@op("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    if slope.number is not None and x.dtype.is_floating:
        return leaky_relu(x, alpha=slope.number)
    if not slope.is_constant or not x.dtype.is_floating or x.rank > 4:
        return arithmetic(lambda tensor, factor: tf.where(tensor < 0, tensor * factor, tensor), x, slope)
    # The TFLite converter makes one op of this form, if the slope has every axis but the batch.
    negated = -slope.with_rank(x.rank).data.transpose(x.order)
    negated = negated[0] if len(negated) == 1 else negated
    return x.map(lambda tensor: tf.nn.relu(tensor) + tf.constant(negated) * tf.nn.relu(-tensor))


@op("Clip")
def clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    low, high = (None if end is None else end.cast(x.dtype).reshaped([]) for end in (min, max))
    if x.dtype.is_floating and low and low.number == 0:
        if high and high.number == 6:
            return x.map(tf.nn.relu6)
        x, low = relu(x), None
    # The TFLite converter would take Maximum and Minimum for Relu6, which it lacks for integers.
    at_most = tf.minimum if x.dtype.is_floating else lambda tensor, end: tf.where(tensor > end, end, tensor)
    for function, end in ((tf.maximum, low), (at_most, high)):
        x = arithmetic(function, x, end) if end else x
    return x


@op("Sigmoid")
def sigmoid(x: Value) -> Value:
    return x.map(tf.sigmoid)


@op("Tanh")
def tanh(x: Value) -> Value:
    return x.map(tf.tanh)


@op("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    """Written with Relu6, which fuses into the op before it."""
    gain = float(np.float32(alpha * 6))
    return x.map(lambda tensor: tf.nn.relu6((tensor if gain == 1 else tensor * gain) + beta * 6) * (1 / 6))


@op("HardSwish")
def hard_swish(x: Value) -> Value:
    return x.map(lambda tensor: tensor * tf.nn.relu6(tensor + 3) * (1 / 6))


@op("Gelu")
def gelu(x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return x.map(lambda tensor: tf.nn.gelu(tensor, approximate == "tanh"))


@op("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x.map(lambda tensor: tensor * tf.sigmoid(tensor if alpha == 1 else tensor * alpha))


@op("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    if alpha == 1:
        return x.map(tf.nn.elu)
    return x.map(lambda tensor: tf.nn.relu(tensor) + alpha * tf.nn.elu(tf.minimum(tensor, 0)))


@op("Selu")
def selu(x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    return elu(x, alpha=alpha).map(lambda tensor: tensor * gamma)


@op("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return x.map(lambda t: tf.nn.relu(t) + tf.minimum(alpha * (tf.exp(t / alpha) - 1), 0))


@op("Softplus")
def softplus(x: Value) -> Value:
    return x.map(tf.nn.softplus)


@op("Mish")
def mish(x: Value) -> Value:
    return x.map(lambda tensor: tensor * tf.tanh(tf.nn.softplus(tensor)))


@op("Softsign")
def softsign(x: Value) -> Value:
    return x.map(lambda tensor: tensor / (tf.abs(tensor) + 1))


@op("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return elementwise(lambda tensor: tf.where(tensor > alpha, tensor, tf.zeros([], tensor.dtype)), x)


def _along(function: Callable[[tf.Tensor], tf.Tensor], x: Value, axis: int | None, opset: int) -> Value:
    """Apply a function of the last axis. Before opset 13, `axis` and all after it count as one."""
    if opset >= 13:
        order = x.order_ending(-1 if axis is None else axis)
        return Value(function(x.tensor(order)), order, x.shape)
    axis = x.axis(1 if axis is None else axis)
    rows = x.reshaped([*x.shape[:axis], sizes.product(x.shape[axis:])])
    return _along(function, rows, -1, 13).reshaped(x.shape)


@op("Softmax")
def softmax(x: Value, *, axis: int | None = None, site: Site) -> Value:
    return _along(tf.nn.softmax, x, axis, site.opset)


@op("LogSoftmax")
def log_softmax(x: Value, *, axis: int | None = None, site: Site) -> Value:
    return _along(tf.nn.log_softmax, x, axis, site.opset)


@op("Hardmax")
def hardmax(x: Value, *, axis: int | None = None, site: Site) -> Value:
    def first_greatest(rows: tf.Tensor) -> tf.Tensor:
        places = tf.range(tf.shape(rows)[-1])
        return tf.cast(tf.equal(tf.expand_dims(tf.argmax(rows, -1, tf.int32), -1), places), rows.dtype)

    return _along(first_greatest, x, axis, site.opset)


@op("Dropout", limits="not in training mode")
def dropout(
    x: Value, ratio: Value | None = None, training_mode: bool = False, *, seed: int = 0, site: Site
) -> tuple[Value, ...]:
    if training_mode and (ratio is None or ratio.number != 0):
        raise Unsupported("is not supported in training mode")
    return (x, Value(tf.fill(sizes.vector(x.shape), True))) if site.used_outputs > 1 else (x,)
