"""Ops on images, in NHWC order."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tflite.repairs.splicing import Expansion, NotApplicable, sizes, static


def _extract_patches(attrs: Any, images: tf.Tensor) -> tf.Tensor:
    window, strides, rates = (list(attrs[name].list.i) for name in ("ksizes", "strides", "rates"))
    _, height, width, _ = window
    tiles = window == strides and height == width > 1 and max(rates) == 1
    if tiles and all(size and size % height == 0 for size in images.shape[1:3]):
        return tf.nn.space_to_depth(images, height)
    if images.dtype != tf.float32:
        raise NotApplicable
    (channels,) = static(images.shape[3:])
    picker = np.eye(height * width * channels, dtype=np.float32).reshape(height, width, channels, -1)
    return tf.nn.conv2d(images, picker, strides, attrs["padding"].s.decode(), dilations=rates)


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


def _grid_options(attrs: Any) -> dict[str, bool]:
    return {name: attrs[name].b for name in ("align_corners", "half_pixel_centers")}


def _resize_bilinear(attrs: Any, images: tf.Tensor, size: Any) -> tf.Tensor:
    """TensorFlow gives floats whatever it takes."""
    if images.dtype == tf.float32:
        raise NotApplicable
    return tf.raw_ops.ResizeBilinear(images=tf.cast(images, tf.float32), size=size, **_grid_options(attrs))


def _resize_nearest(attrs: Any, images: tf.Tensor, size: Any) -> tf.Tensor:
    """Floats cannot hold every large integer, so resize the pixels' numbers, and look them up."""
    if images.dtype not in (tf.int32, tf.int64):
        raise NotApplicable
    for axis, old in enumerate(sizes(images)[1:3]):
        numbers = tf.reshape(tf.cast(tf.range(old), tf.float32), [1, -1, 1, 1])
        picked = tf.raw_ops.ResizeNearestNeighbor(
            images=numbers, size=[size[axis], 1], **_grid_options(attrs)
        )
        images = tf.gather(images, tf.cast(tf.reshape(picked, [-1]), tf.int32), axis=axis + 1)
    return images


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


def conv3d_by_groups(attrs: Any, x: tf.Tensor, kernel: Any) -> tf.Tensor:
    channels, per_group = static(tf.TensorShape([x.shape[-1], kernel.shape[3]]))
    if channels == per_group or attrs["data_format"].s != b"NDHWC":
        raise NotApplicable
    strides, dilations = attrs["strides"].list.i[:], attrs["dilations"].list.i[:]
    pairs = zip(*(tf.split(each, channels // per_group, -1) for each in (x, kernel)), strict=True)
    padding = attrs["padding"].s.decode()
    return tf.concat([tf.nn.conv3d(*pair, strides, padding, dilations=dilations) for pair in pairs], -1)


def _resize_bicubic(attrs: Any, images: tf.Tensor, size: Any) -> tf.Tensor:
    options = _grid_options(attrs)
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


def _conv2d(attrs: Any, images: tf.Tensor, kernel: Any) -> tf.Tensor:
    """The converter can lose count of the channels of an image whose size is unknown. A reshape tells it."""
    channels = (images.shape.rank and images.shape[3]) or kernel.shape[2]
    is_plain = attrs["data_format"].s == b"NHWC" and images.dtype == tf.float32
    if not is_plain or not channels or images.shape.is_fully_defined():
        raise NotApplicable
    shape = tf.shape(images)
    return tf.raw_ops.Conv2D(
        input=tf.reshape(images, [shape[0], shape[1], shape[2], channels]),
        filter=kernel,
        padding=attrs["padding"].s,
        **{name: list(attrs[name].list.i) for name in ("strides", "dilations", "explicit_paddings")},
    )


EXPANSIONS: dict[str, Expansion] = {
    "Conv2D": _conv2d,
    "Conv3D": conv3d_by_groups,
    "CropAndResize": _crop_and_resize,
    "ExtractImagePatches": _extract_patches,
    "ResizeArea": _resize_area,
    "ResizeBicubic": _resize_bicubic,
    "ResizeBilinear": _resize_bilinear,
    "ResizeNearestNeighbor": _resize_nearest,
    "ScaleAndTranslate": _scale_and_translate,
}
