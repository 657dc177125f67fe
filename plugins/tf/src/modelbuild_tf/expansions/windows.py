"""Ops that look at each place in a sliding window."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.graph.splicing import Expansion, sizes, static


def _windows(
    x: tf.Tensor, window: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: bytes
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """The image as each place in the window sees it, row by row; and along each axis, where windows start."""
    cuts, margins, starts = [], [], []
    for size, count, stride, rate in zip(sizes(x)[1:3], window, strides, rates, strict=True):
        span = (count - 1) * rate + 1
        last = (size - (1 if padding == b"SAME" else span)) // stride * stride
        lacking = last + span - size
        lacking = max(lacking, 0) if isinstance(lacking, int) else tf.maximum(lacking, 0)
        margins.append([lacking // 2, lacking - lacking // 2])
        cuts.append([slice(place * rate, place * rate + last + 1, stride) for place in range(count)])
        starts.append(tf.range(0, last + 1, stride) - lacking // 2)
    padded = tf.pad(x, [[0, 0], *margins, [0, 0]], constant_values=x.dtype.min) if padding == b"SAME" else x
    return [padded[:, rows, columns, :] for rows, columns in itertools.product(*cuts)], starts


def _max_pool_with_argmax(attrs: Any, x: tf.Tensor) -> list[tf.Tensor]:
    """Of equal values the first wins, as in TensorFlow."""
    window, strides, padding = attrs["ksize"].list.i[1:3], attrs["strides"].list.i[1:3], attrs["padding"].s
    batch, height, width, channels = sizes(x)
    seen, (rows, columns) = _windows(x, window, strides, (1, 1), padding)
    winner = tf.argmax(tf.stack(seen, -1), -1, output_type=tf.int32)
    pixels = (rows[:, None, None] + winner // window[1]) * width + columns[:, None] + winner % window[1]
    if attrs["include_batch_in_index"].b:
        pixels += tf.reshape(tf.range(batch) * (height * width), [-1, 1, 1, 1])
    places = tf.cast(pixels * channels + tf.range(channels), attrs["Targmax"].type)
    return [tf.nn.max_pool2d(x, window, strides, padding.decode()), places]


def _dilation(attrs: Any, x: tf.Tensor, kernel: Any) -> tf.Tensor:
    window = static(tf.TensorShape(kernel.shape[:2]))
    seen, _ = _windows(
        x, window, attrs["strides"].list.i[1:3], attrs["rates"].list.i[1:3], attrs["padding"].s
    )
    raised = (part + kernel[place] for part, place in zip(seen, np.ndindex(*window), strict=True))
    return functools.reduce(tf.maximum, raised)


EXPANSIONS: dict[str, Expansion] = {
    "Dilation2D": _dilation,
    "MaxPoolWithArgmax": _max_pool_with_argmax,
}
