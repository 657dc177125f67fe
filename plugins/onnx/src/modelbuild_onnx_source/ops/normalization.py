"""Normalization."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import tensorflow as tf

from modelbuild_onnx_source.ops.padding import padded
from modelbuild_onnx_source.ops.reductions import reduce
from modelbuild_onnx_source.ops.slicing import sliced
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, channels_last, elementwise


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = reduce(tf.reduce_mean, x, axes)
    return mean, reduce(tf.reduce_mean, elementwise(tf.math.squared_difference, x, mean), axes)


def _standardized(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """Also gives the mean and the inverse of the deviation. Each of these ops has an integer kernel."""
    mean, variance = _moments(x, axes)
    gain = variance.map(lambda tensor: tf.math.rsqrt(tensor + epsilon))
    return elementwise(lambda tensor, centre, factor: (tensor - centre) * factor, x, mean, gain), mean, gain


def _scaled(x: Value, scale: Value, bias: Value | None) -> Value:
    if not (scale.is_constant and (scale.data == 1).all()):
        x = elementwise(tf.multiply, x, scale.cast(x.dtype))
    if bias is None or (bias.is_constant and not bias.data.any()):
        return x
    return elementwise(tf.add, x, bias.cast(x.dtype))


def _per_channel(vector: Value, x: Value) -> Value:
    return vector.cast(x.dtype).reshaped([*vector.shape, *[1] * (x.rank - 2)])


@op("BatchNormalization")
def batch_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
) -> tuple[Value, ...]:
    running: list[Value] = []
    if training_mode:
        seen = [each.reshaped(mean.shape) for each in _moments(x, [0, *range(2, x.rank)])]
        for old, new in zip((mean, variance), seen, strict=True):
            running.append(
                elementwise(lambda a, b: a * momentum + b * (1 - momentum), old, new.cast(old.dtype))
            )
        mean, variance = seen
    with sizes.ahead_of_time(scale.data, bias.data, mean.data, variance.data):
        gamma, beta, centre, spread = (each.cast(x.dtype).tensor() for each in (scale, bias, mean, variance))
        factor = gamma / tf.sqrt(spread + epsilon)
        scale, bias = Value(factor), Value(beta - centre * factor)
    return _scaled(x, _per_channel(scale, x), _per_channel(bias, x)), *running


def _standardized_groups(x: Value, groups: int, epsilon: float) -> Value:
    """In four dimensions, however many the image has: few runtimes take more."""
    grouped = x.reshaped([x.shape[0], groups, x.shape[1] // groups, sizes.product(x.shape[2:])])
    return _standardized(grouped, (2, 3), epsilon)[0].reshaped(x.shape)


@op("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    images, groups = x.origin, x.shape[1]
    is_grouped = images and images.rank > 2 and images.shape[0] == x.shape[0] and isinstance(groups, int)
    if images and is_grouped and sizes.exact_quotient(images.shape[1], groups):
        # This is how exporters write a group norm. Working on the images keeps them channels-last.
        result = _standardized_groups(images, int(groups), epsilon).reshaped(x.shape)  # type: ignore[arg-type]
    else:
        result = _standardized(x, range(2, x.rank), epsilon)[0]
    return _scaled(result, _per_channel(scale, x), _per_channel(bias, x))


@op("GroupNormalization")
def group_normalization(
    x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    if scale.shape[0] != x.shape[1]:  # Before opset 21 there is one for each group.
        grouped = x.reshaped([x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]])
        return instance_normalization(grouped, scale, bias, epsilon=epsilon).reshaped(x.shape)
    return _scaled(
        _standardized_groups(x, num_groups, epsilon), _per_channel(scale, x), _per_channel(bias, x)
    )


@op("LayerNormalization")
def layer_normalization(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Value, Value, Value]:
    result, mean, gain = _standardized(x, range(x.axis(axis), x.rank), epsilon)
    return _scaled(result, scale, bias), mean, gain


@op("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    power = reduce(lambda t, *how: tf.reduce_mean(t * t, *how), x, range(x.axis(axis), x.rank))
    return _scaled(elementwise(lambda t, p: t * tf.math.rsqrt(p + epsilon), x, power), scale, None)


@op("LpNormalization")
def lp_normalization(x: Value, *, axis: int = -1, p: Literal[1, 2] = 2) -> Value:
    total = reduce(lambda t, *how: tf.reduce_sum(tf.abs(t) if p == 1 else t * t, *how), x, [axis])
    norm = total.map(lambda t: tf.where(t == 0, tf.ones([], t.dtype), t if p == 1 else tf.sqrt(t)))
    return elementwise(tf.realdiv, x, norm)


@op("LRN")
def lrn(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    if x.rank == 4 and size % 2 and x.dtype == tf.float32:
        images = x.tensor(channels_last(4))
        return Value(tf.nn.lrn(images, size // 2, bias, alpha / size, beta), channels_last(4), x.shape)
    squares = padded(x.map(tf.square), {1: ((size - 1) // 2, size // 2)})
    near = [sliced(squares, {1: slice(start, start + 1 - size or None)}).stored for start in range(size)]
    return x.map(lambda tensor: tensor / (bias + alpha / size * tf.add_n(near)) ** beta)
