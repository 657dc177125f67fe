"""Ops on images, in NHWC order."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.toolkit import Expansion, NotApplicable, only_for, sizes, static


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


def _grid_options(attrs: Any) -> dict[str, bool]:
    return {name: attrs[name].b for name in ("align_corners", "half_pixel_centers")}


def _resize_bilinear(attrs: Any, images: tf.Tensor, size: Any) -> tf.Tensor:
    """TensorFlow gives floats whatever it takes."""
    if images.dtype == tf.float32:
        raise NotApplicable
    return tf.raw_ops.ResizeBilinear(images=tf.cast(images, tf.float32), size=size, **_grid_options(attrs))


def _resize_nearest(attrs: Any, images: tf.Tensor, size: Any) -> tf.Tensor:
    """Floats cannot hold every large integer, so resize the pixels' numbers, and look them up."""
    for axis, old in enumerate(sizes(images)[1:3]):
        numbers = tf.reshape(tf.cast(tf.range(old), tf.float32), [1, -1, 1, 1])
        picked = tf.raw_ops.ResizeNearestNeighbor(
            images=numbers, size=[size[axis], 1], **_grid_options(attrs)
        )
        images = tf.gather(images, tf.cast(tf.reshape(picked, [-1]), tf.int32), axis=axis + 1)
    return images


def conv3d_by_groups(attrs: Any, x: tf.Tensor, kernel: Any) -> tf.Tensor:
    channels, per_group = static(tf.TensorShape([x.shape[-1], kernel.shape[3]]))
    if channels == per_group or attrs["data_format"].s != b"NDHWC":
        raise NotApplicable
    strides, dilations = attrs["strides"].list.i[:], attrs["dilations"].list.i[:]
    pairs = zip(*(tf.split(each, channels // per_group, -1) for each in (x, kernel)), strict=True)
    padding = attrs["padding"].s.decode()
    return tf.concat([tf.nn.conv3d(*pair, strides, padding, dilations=dilations) for pair in pairs], -1)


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
    "ExtractImagePatches": _extract_patches,
    "ResizeBilinear": _resize_bilinear,
    "ResizeNearestNeighbor": only_for(_resize_nearest, tf.int32, tf.int64),
}
