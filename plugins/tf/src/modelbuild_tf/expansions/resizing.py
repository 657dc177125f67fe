"""Resizing of images, in NHWC order."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.graph.splicing import Expansion, sizes, static


def _resize(images: tf.Tensor, size: Any, resize_rows: Callable[[Any, list[int], int], Any]) -> tf.Tensor:
    """Resizing is linear along each axis, so TensorFlow's own kernel gives its matrix from an identity."""
    result = tf.cast(images, tf.float32)
    for axis, (old, new) in enumerate(zip(static(images.shape[1:3]), static(size), strict=True)):
        with tf.init_scope():
            identity = np.eye(old, dtype=np.float32)[None, :, None, :]
            matrix = resize_rows(identity, [new, 1], axis).numpy()[0, :, 0, :].T
        # The height goes last in the first round, and back in the second, which swaps it for the width.
        result = tf.transpose(result, [0, 3, 2, 1] if axis == 0 else [0, 1, 3, 2]) @ matrix
    return tf.transpose(result, [0, 2, 3, 1])


def _resize_bicubic(attrs: Any, images: tf.Tensor, size: Any) -> tf.Tensor:
    options = {name: attrs[name].b for name in ("align_corners", "half_pixel_centers")}
    return _resize(
        images, size, lambda rows, new, _: tf.raw_ops.ResizeBicubic(images=rows, size=new, **options)
    )


def _resize_area(attrs: Any, images: tf.Tensor, size: Any) -> tf.Tensor:
    options = {"align_corners": attrs["align_corners"].b}
    return _resize(images, size, lambda rows, new, _: tf.raw_ops.ResizeArea(images=rows, size=new, **options))


def _scale_and_translate(attrs: Any, images: tf.Tensor, size: Any, scale: Any, translation: Any) -> tf.Tensor:
    def resize_rows(rows: Any, new: list[int], axis: int) -> tf.Tensor:
        return tf.raw_ops.ScaleAndTranslate(
            images=rows,
            size=new,
            scale=[static(scale)[axis], 1.0],
            translation=[static(translation)[axis], 0.0],
            kernel_type=attrs["kernel_type"].s,
            antialias=attrs["antialias"].b,
        )

    return _resize(images, size, resize_rows)


def _crop_and_resize(attrs: Any, images: tf.Tensor, boxes: Any, owners: Any, size: Any) -> tf.Tensor:
    _, height, width, channels = sizes(images)
    corners = tf.split(boxes, 4, 1)
    taps, inside = [], []
    for axis, (old, new) in enumerate(zip((height, width), static(size), strict=True)):
        last, start, end = tf.cast(old - 1, tf.float32), corners[axis], corners[axis + 2]
        steps = np.arange(new, dtype=np.float32) * ((end - start) * last / max(new - 1, 1))
        places = start * last + steps if new > 1 else (start + end) * 0.5 * last
        places = tf.reshape(places, [-1, new, 1] if axis == 0 else [-1, 1, new])
        inside.append(tf.cast((places >= 0) & (places <= last), tf.float32))
        places = tf.clip_by_value(places, 0, last)
        low = tf.floor(places + 0.5 * (attrs["method"].s == b"nearest"))
        both = [(low, 1 - (places - low)), (tf.minimum(low + 1, last), places - low)]
        taps.append([(low, 1.0)] if attrs["method"].s == b"nearest" else both)
    pixels = tf.reshape(tf.cast(images, tf.float32), [-1, channels])
    first_row, shown = tf.reshape(owners, [-1, 1, 1]) * height, inside[0] * inside[1]
    total = tf.expand_dims(1 - shown, -1) * attrs["extrapolation_value"].f
    for (rows, row_share), (columns, column_share) in itertools.product(*taps):
        numbers = (first_row + tf.cast(rows, tf.int32)) * width + tf.cast(columns, tf.int32)
        total += tf.gather(pixels, numbers) * tf.expand_dims(shown * row_share * column_share, -1)
    return total


EXPANSIONS: dict[str, Expansion] = {
    "CropAndResize": _crop_and_resize,
    "ResizeArea": _resize_area,
    "ResizeBicubic": _resize_bicubic,
    "ScaleAndTranslate": _scale_and_translate,
}
