"""Ops on the colours of pixels, whose channels come last."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Expansion


def _to_hsv(rgb: tf.Tensor) -> list[tf.Tensor]:
    red, green, blue = tf.split(rgb, 3, -1)
    value = tf.reduce_max(rgb, -1, keepdims=True)
    spread = value - tf.reduce_min(rgb, -1, keepdims=True)
    others = tf.where(tf.equal(green, value), blue - red + 2 * spread, red - green + 4 * spread)
    hue = tf.math.divide_no_nan(tf.where(tf.equal(red, value), green - blue, others), 6 * spread)
    return [hue - tf.floor(hue), tf.where(value > 0, tf.math.divide_no_nan(spread, value), 0.0), value]


def _to_rgb(hue: tf.Tensor, saturation: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    pure = tf.clip_by_value(tf.abs(hue * 6 - [3.0, 2.0, 4.0]) * [1.0, -1.0, -1.0] + [-1.0, 2.0, 2.0], 0, 1)
    return (1 - saturation + saturation * pure) * value


def _adjust_hue(attrs: Any, rgb: tf.Tensor, turn: Any) -> tf.Tensor:
    # Hue ignores an offset, which saturation would need to be positive.
    least = tf.reduce_min(rgb, -1, keepdims=True)
    hue, saturation, value = _to_hsv(rgb - least)
    return _to_rgb(hue + turn - tf.floor(hue + turn), saturation, value) + least


def _adjust_saturation(attrs: Any, rgb: tf.Tensor, factor: Any) -> tf.Tensor:
    hue, saturation, value = _to_hsv(rgb)
    return _to_rgb(hue, tf.clip_by_value(saturation * factor, 0, 1), value)


def _adjust_contrast(attrs: Any, images: tf.Tensor, factor: Any) -> tf.Tensor:
    mean = tf.reduce_mean(images, [-3, -2], keepdims=True)
    return (images - mean) * factor + mean


EXPANSIONS: dict[str, Expansion] = {
    "AdjustContrastv2": _adjust_contrast,
    "AdjustHue": _adjust_hue,
    "AdjustSaturation": _adjust_saturation,
    "HSVToRGB": lambda attrs, hsv: _to_rgb(*tf.split(hsv, 3, -1)),
    "RGBToHSV": lambda attrs, rgb: tf.concat(_to_hsv(rgb), -1),
}
