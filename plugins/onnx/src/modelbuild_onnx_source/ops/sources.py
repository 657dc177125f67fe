"""Constants, ranges and random numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, constant

_RANDOM = "the target is unchecked"


@op("Constant", limits="not sparse, and not strings")
def constant_(
    *,
    value: Value | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Value:
    if value is not None:
        return value
    forms = (
        (value_float, tf.float32),
        (value_floats, tf.float32),
        (value_int, tf.int64),
        (value_ints, tf.int64),
    )
    for numbers, dtype in forms:
        if numbers is not None:
            return constant(numbers, dtype)
    raise Misfit("has no value")


@op("ConstantOfShape")
def constant_of_shape(shape: Value, *, value: Value | None = None) -> Value:
    dims = shape.dims()
    filler = value.reshaped([]) if value else constant(0, tf.float32)
    return Value(tf.fill(sizes.vector(dims), filler.tensor()), shape=dims)


@op("EyeLike")
def eye_like(x: Value, *, dtype: tf.DType | None = None, k: int = 0) -> Value:
    with sizes.ahead_of_time(*x.shape):
        rows, columns = (tf.range(sizes.scalar(dim)) for dim in x.shape)
        return Value(tf.equal(tf.expand_dims(rows + k, 1), columns)).cast(dtype or x.dtype)


@op("Range")
def range_(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    start, limit, delta = (each.reshaped([]) for each in (start, limit, delta))
    if start.number == 0 and delta.number == 1 and not limit.is_tensor and not limit.is_constant:
        (count,) = limit.dims()
        if not sizes.may_be_negative(count):
            return Value(tf.range(sizes.scalar(count)), shape=[count]).cast(start.dtype)
    # TensorFlow's own refuses a range that is empty, and adds up its rounding errors.
    first, span, step = start.tensor(), limit.tensor() - start.tensor(), delta.tensor()
    if start.dtype.is_floating:
        length = tf.math.ceil(span / step)
    else:
        length = -(-tf.cast(span, tf.int32) // tf.cast(step, tf.int32))
    return Value(tf.cast(tf.range(tf.maximum(tf.cast(length, tf.int32), 0)), start.dtype) * step + first)


def _drawn(draw: Callable[..., tf.Tensor], shape: Sequence[Dim], dtype: tf.DType, *ends: float) -> Value:
    return Value(draw(sizes.vector(shape), *ends), shape=shape).cast(dtype)


@op("RandomNormal", pure=False, limits=_RANDOM)
def random_normal(
    *, shape: Sequence[int], dtype: tf.DType = tf.float32, mean: float = 0, scale: float = 1, seed: float = 0
) -> Value:
    """No two runtimes draw the same numbers from one seed, so it is not passed on."""
    return _drawn(tf.random.normal, shape, dtype, mean, scale)


@op("RandomNormalLike", pure=False, limits=_RANDOM)
def random_normal_like(
    x: Value, *, dtype: tf.DType | None = None, mean: float = 0, scale: float = 1, seed: float = 0
) -> Value:
    return _drawn(tf.random.normal, x.shape, dtype or x.dtype, mean, scale)


@op("RandomUniform", pure=False, limits=_RANDOM)
def random_uniform(
    *, shape: Sequence[int], dtype: tf.DType = tf.float32, low: float = 0, high: float = 1, seed: float = 0
) -> Value:
    return _drawn(tf.random.uniform, shape, dtype, low, high)


@op("RandomUniformLike", pure=False, limits=_RANDOM)
def random_uniform_like(
    x: Value, *, dtype: tf.DType | None = None, low: float = 0, high: float = 1, seed: float = 0
) -> Value:
    return _drawn(tf.random.uniform, x.shape, dtype or x.dtype, low, high)
