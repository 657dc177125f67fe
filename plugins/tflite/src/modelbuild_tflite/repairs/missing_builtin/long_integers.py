"""Ops whose builtins lack int64, which PyTorch and ONNX use for every index."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Expansion, NotApplicable, only_for, static


def _floor_divide(a: tf.Tensor, b: Any) -> tf.Tensor:
    """Each round in float32 finds about 20 more bits of the quotient."""
    exact, divisor = a - a % b, tf.cast(b, tf.float32)
    quotient = tf.cast(tf.round(tf.cast(exact, tf.float32) / divisor), tf.int64)
    for _ in range(3):
        quotient += tf.cast(tf.round(tf.cast(exact - quotient * b, tf.float32) / divisor), tf.int64)
    return quotient


def _truncate_divide(a: tf.Tensor, b: Any) -> tf.Tensor:
    quotient = _floor_divide(a, b)
    return quotient + tf.cast(tf.not_equal(a % b, 0) & (quotient < 0), tf.int64)


def _power(x: tf.Tensor, exponent: Any) -> tf.Tensor:
    if not isinstance(count := static(exponent), int) or not 0 < count < 64:
        raise NotApplicable
    return functools.reduce(tf.multiply, [x] * count)


def _place_of(reduce: Callable[..., tf.Tensor], attrs: Any, x: tf.Tensor, axis: Any) -> tf.Tensor:
    found = tf.cast(tf.equal(x, reduce(x, axis, keepdims=True)), tf.int32)
    return tf.argmax(found, static(axis), attrs["output_type"].type)


def _split(attrs: Any, axis: tf.Tensor, x: Any) -> list[tf.Tensor]:
    """The builtin for equal parts lacks int64, which the one for given sizes has."""
    count = attrs["num_split"].i
    if x.dtype != tf.int64:
        raise NotApplicable
    return list(tf.split(x, tf.fill([count], tf.shape(x)[axis] // count), axis, count))


_EXPANSIONS: dict[str, Expansion] = {
    "ArgMax": functools.partial(_place_of, tf.reduce_max),
    "ArgMin": functools.partial(_place_of, tf.reduce_min),
    "FloorDiv": lambda _, a, b: _floor_divide(a, b),
    "Pow": lambda _, x, exponent: _power(x, exponent),
    "TruncateDiv": lambda _, a, b: _truncate_divide(a, b),
    "Unpack": lambda attrs, x: [tf.gather(x, place, axis=attrs["axis"].i) for place in range(attrs["num"].i)],
}
EXPANSIONS = {"Split": _split, **{op: only_for(expansion, tf.int64) for op, expansion in _EXPANSIONS.items()}}
