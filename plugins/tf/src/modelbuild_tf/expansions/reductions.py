"""Ops that count, rank or group elements."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from modelbuild_tf.graph.nodes import SHAPES
from modelbuild_tf.graph.splicing import Expansion


def _bincount(attrs: Any, values: tf.Tensor, size: Any, weights: Any) -> tf.Tensor:
    """What Keras makes multi-hot rows and counts with."""
    known = tf.TensorShape(attrs[SHAPES].list.shape[0])[-1]
    marks = tf.one_hot(tf.cast(values, tf.int32), known or tf.cast(size, tf.int32))
    if attrs["binary_output"].b:
        return tf.cast(tf.reduce_max(marks, -2), attrs["T"].type)
    if isinstance(weights, tf.Tensor) or weights.size:
        marks *= tf.expand_dims(tf.cast(weights, tf.float32), -1)
    return tf.cast(tf.reduce_sum(marks, -2), attrs["T"].type)


def _nth_element(attrs: Any, x: tf.Tensor, n: Any) -> tf.Tensor:
    sign = 1 if attrs["reverse"].b else -1
    return tf.math.top_k(x * sign, n + 1).values[..., -1] * sign


def _segments(reduce: Callable[..., tf.Tensor], attrs: Any, x: tf.Tensor, ids: Any) -> tf.Tensor:
    """Sorted segments as unsorted ones, but that an empty one gives 0."""
    ids = tf.cast(ids, tf.int32)
    count = tf.reduce_max(ids) + 1
    members = tf.math.unsorted_segment_sum(tf.ones_like(x), ids, count)
    return tf.where(members > 0, reduce(x, ids, count), tf.zeros_like(members))


EXPANSIONS: dict[str, Expansion] = {
    "DenseBincount": _bincount,
    "NthElement": _nth_element,
    "SegmentMax": functools.partial(_segments, tf.math.unsorted_segment_max),
    "SegmentMean": functools.partial(_segments, tf.math.unsorted_segment_mean),
    "SegmentMin": functools.partial(_segments, tf.math.unsorted_segment_min),
}
