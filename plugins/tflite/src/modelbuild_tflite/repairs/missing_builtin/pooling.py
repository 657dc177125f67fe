"""Ops that reduce a sliding window."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.toolkit import Expansion, NotApplicable, sizes


def _pool3d(pool: Callable[..., tf.Tensor], attrs: Any, x: tf.Tensor) -> tf.Tensor:
    """Pool each frame, then each pixel over time. An average of averages is exact, also at the edges."""
    window, strides, padding = attrs["ksize"].list.i, attrs["strides"].list.i, attrs["padding"].s.decode()
    if attrs["data_format"].s != b"NDHWC" or {window[0], window[4]} != {1}:
        raise NotApplicable
    _, depth, height, width, channels = sizes(x)
    frames = pool(tf.reshape(x, [-1, height, width, channels]), window[2:4], strides[2:4], padding)
    _, height, width, _ = sizes(frames)
    pixels = tf.reshape(frames, [-1, depth, height * width, channels])
    if (window[1], strides[1]) != (1, 1):
        pixels = pool(pixels, [window[1], 1], [strides[1], 1], padding)
    return tf.reshape(pixels, [-1, sizes(pixels)[1], height, width, channels])


def _max_pool(attrs: Any, x: tf.Tensor) -> tf.Tensor:
    """With padding given by hand, or over channels."""
    window, strides, padding = attrs["ksize"].list.i, attrs["strides"].list.i, attrs["padding"].s.decode()
    if attrs["data_format"].s != b"NHWC":
        raise NotApplicable
    if padding == "EXPLICIT":
        padded = tf.pad(x, np.reshape(attrs["explicit_paddings"].list.i, (4, 2)), constant_values=x.dtype.min)
        return tf.nn.max_pool2d(padded, window[:], strides[:], "VALID")
    if window[3] == 1:
        raise NotApplicable
    *others, channels = sizes(x)
    return tf.reduce_max(tf.reshape(x, [*others, channels // window[3], window[3]]), -1)


EXPANSIONS: dict[str, Expansion] = {
    "AvgPool3D": functools.partial(_pool3d, tf.nn.avg_pool2d),
    "MaxPool": _max_pool,
    "MaxPool3D": functools.partial(_pool3d, tf.nn.max_pool2d),
}
