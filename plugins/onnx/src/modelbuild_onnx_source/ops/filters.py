"""The filters that resizing and sampling interpolate with."""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf

#: Whole places along one axis, each with its share of the result.
Taps = list[tuple[tf.Tensor, Any]]


def taps_around(sources: tf.Tensor, cubic: float | None, narrowing: float = 1.0) -> Taps:
    """The whole places around each source, and their shares. `cubic` is that filter's coefficient."""
    radius, base = math.ceil((1 if cubic is None else 2) / narrowing), tf.floor(sources)
    taps = []
    for offset in range(1 - radius, radius + 1):
        d = tf.abs(base + offset - sources) * narrowing
        if cubic is None:
            share = tf.maximum(1 - d, 0)
        else:
            near, far = ((cubic + 2) * d - (cubic + 3)) * d * d + 1, ((d - 5) * d + 8) * d * cubic - 4 * cubic
            share = tf.where(d <= 1, near, tf.where(d < 2, far, tf.zeros([], d.dtype)))
        taps.append((base + offset, share))
    return taps


def inside(places: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    return tf.cast((places >= 0) & (places <= last), places.dtype)


def normalized(taps: Taps, last: tf.Tensor | None) -> Taps:
    """Make the shares add up to 1. With `last`, places outside the input get none."""
    shares = [share if last is None else share * inside(places, last) for places, share in taps]
    total = tf.add_n(shares)
    return [(places, share / total) for (places, _), share in zip(taps, shares, strict=True)]


def as_index(places: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.minimum(tf.maximum(places, 0), last), tf.int32)
