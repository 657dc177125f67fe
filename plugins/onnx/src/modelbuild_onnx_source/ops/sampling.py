"""Sampling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import tensorflow as tf

from modelbuild_onnx_source.ops.filters import Taps, as_index, inside, taps_around
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, channels_last


@op("GridSample")
def grid_sample(
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Value:
    points = grid.cast(x.dtype).reshaped([x.shape[0], sizes.product(grid.shape[1:-1]), x.rank - 2])
    per_axis = []
    for length, position in zip(x.shape[2:], tf.unstack(points.tensor(), axis=-1)[::-1], strict=True):
        last, margin = tf.cast(sizes.scalar(length - 1), x.dtype), 0.0 if align_corners else 0.5
        sources = (position + 1) / 2 * last if align_corners else ((position + 1) * (last + 1) - 1) / 2
        if mode == "nearest":
            taps = [
                (
                    tf.round(_reflected(sources, last, margin) if padding_mode == "reflection" else sources),
                    1.0,
                )
            ]
        else:
            taps = taps_around(sources, -0.75 if "cubic" in mode else None)
        if padding_mode == "reflection":
            taps = [(_reflected(places, last, margin), share) for places, share in taps]
        per_axis.append(taps)
    return _sampled(x, per_axis, padding_mode == "zeros").reshaped([*x.shape[:2], *grid.shape[1:-1]])


def interpolated(x: Value, places: Sequence[tf.Tensor]) -> Value:
    """Read images at fractional places, each [batch, points], with zeros around them."""
    return _sampled(x, [taps_around(each, None) for each in places], is_zero_outside=True)


def _sampled(x: Value, per_axis: Sequence[Taps], is_zero_outside: bool) -> Value:
    """[batch, channels, points]. Each tap is [batch, points]."""
    batch, channels, *image = x.shape
    steps = []
    for axis, taps in enumerate(per_axis):
        last, stride = tf.cast(sizes.scalar(image[axis] - 1), x.dtype), sizes.product(image[axis + 1 :])
        shares = [share * inside(places, last) if is_zero_outside else share for places, share in taps]
        rows = [as_index(places, last) * sizes.scalar(stride) for places, _ in taps]
        steps.append(list(zip(rows, shares, strict=True)))
    pixels = tf.reshape(x.tensor(channels_last(x.rank)), sizes.vector([-1, channels]))
    starts = tf.expand_dims(tf.range(sizes.scalar(batch)) * sizes.scalar(sizes.product(image)), 1)
    terms = []
    for corner in itertools.product(*steps):
        share = tf.convert_to_tensor(math.prod(share for _, share in corner), x.dtype)
        terms.append(tf.gather(pixels, sum((rows for rows, _ in corner), starts)) * tf.expand_dims(share, -1))
    result = Value(sum(terms[1:], terms[0]), channels_last(3))
    result.learn([batch, channels, None])
    return result


def _reflected(places: tf.Tensor, last: tf.Tensor, margin: float) -> tf.Tensor:
    span = tf.maximum(last + 2 * margin, 1)
    return span - tf.abs(tf.abs(places + margin) % (2 * span) - span) - margin
