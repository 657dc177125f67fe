"""Ops that combine the elements along an axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.toolkit import Expansion, NotApplicable, sizes, static


def _scan(combine: Callable[..., tf.Tensor], start: float, attrs: Any, x: tf.Tensor, axis: Any) -> tf.Tensor:
    """Each round combines an element with the one twice as far back as in the round before."""
    axis = static(axis) % len(sizes(x))
    (length,) = static(x.shape[axis : axis + 1])

    def shifted(values: tf.Tensor, distance: int) -> tf.Tensor:
        margins, first = np.zeros((x.shape.rank, 2), np.int32), np.zeros(x.shape.rank, np.int32)
        margins[axis, int(attrs["reverse"].b)] = distance
        first[axis] = distance * attrs["reverse"].b
        return tf.slice(tf.pad(values, margins, constant_values=tf.cast(start, x.dtype)), first, sizes(x))

    total = shifted(x, 1) if attrs["exclusive"].b else x
    for round_ in range((length - 1).bit_length()):
        total = combine(total, shifted(total, 1 << round_))
    return total


def _add_logarithms(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.maximum(a, b) + tf.math.log(1 + tf.exp(-tf.abs(a - b)))


def _bound(comes_before: Callable[..., tf.Tensor], attrs: Any, ordered: tf.Tensor, values: Any) -> tf.Tensor:
    passed = comes_before(tf.expand_dims(ordered, 1), tf.expand_dims(values, 2))
    return tf.cast(tf.reduce_sum(tf.cast(passed, tf.int32), 2), attrs["out_type"].type)


def _in_top_k(attrs: Any, scores: tf.Tensor, targets: Any, k: Any) -> tf.Tensor:
    own = tf.reduce_sum(scores * tf.one_hot(tf.cast(targets, tf.int32), sizes(scores)[1]), 1, keepdims=True)
    return tf.reduce_sum(tf.cast(scores > own, tf.int32), 1) < tf.cast(k, tf.int32)


def _integer_product(attrs: Any, a: tf.Tensor, b: Any) -> tf.Tensor:
    if not a.dtype.is_integer:
        raise NotApplicable
    flags = ("adj_x", "adj_y") if "adj_x" in attrs else ("transpose_a", "transpose_b")
    a, b = (
        tf.linalg.matrix_transpose(m) if attrs[flag].b else m for flag, m in zip(flags, (a, b), strict=True)
    )
    return tf.reduce_sum(tf.expand_dims(a, -1) * tf.expand_dims(b, -3), -2)


EXPANSIONS: dict[str, Expansion] = {
    "BatchMatMulV2": _integer_product,
    "Cumprod": functools.partial(_scan, tf.multiply, 1),
    "CumulativeLogsumexp": functools.partial(_scan, _add_logarithms, tf.float32.min),
    "EuclideanNorm": lambda attrs, x, axes: tf.sqrt(tf.reduce_sum(x * x, axes, attrs["keep_dims"].b)),
    "InTopKV2": _in_top_k,
    "LowerBound": functools.partial(_bound, tf.less),
    "MatMul": _integer_product,
    "UpperBound": functools.partial(_bound, tf.less_equal),
}
