"""Detection."""

from __future__ import annotations

import itertools
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.slicing import concat
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import Site, op
from modelbuild_onnx_source.translation.values import Value, channels_last, constant

_FLOAT32 = np.finfo(np.float32)


@op("NonMaxSuppression", limits="a known batch and number of classes; not on XLA")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    batch, classes = sizes.static(scores.shape[:2], "the batch and the number of classes")
    corners = boxes.tensor()
    if center_point_box:
        centres, halves = corners[..., :2], corners[..., 2:] / 2
        corners = tf.concat([centres - halves, centres + halves], -1)
    # TFLite allocates as many results as it is allowed, and exporters allow billions.
    wanted, available = most.dims()[0] if most else 0, scores.shape[2]
    with sizes.ahead_of_time(wanted, available):
        count = sizes.scalar(wanted)
        limit = Value(tf.where(count < 0, 0, tf.minimum(count, sizes.scalar(available))))
    # TFLite also suppresses a box that overlaps by just the threshold, so it gets the next number up.
    overlap = iou_threshold.reshaped([]).tensor() if iou_threshold else 0.0
    overlap = tf.minimum(overlap * (1 + _FLOAT32.eps) + _FLOAT32.tiny, 1)
    least = score_threshold.reshaped([]).tensor() if score_threshold else tf.float32.min
    rows = []
    for image, kind in itertools.product(range(batch), range(classes)):
        arguments = corners[image], scores.tensor()[image, kind], limit.tensor(), overlap, least
        padded, count = tf.raw_ops.NonMaxSuppressionV4(
            **dict(zip(_NMS_INPUTS, arguments, strict=True)), pad_to_max_output_size=True
        )
        triples = tf.expand_dims(padded, 1) * tf.constant([0, 0, 1]) + tf.constant([image, kind, 0])
        rows.append(triples[:count])
    return Value(tf.concat(rows, 0)).cast(tf.int64)


_NMS_INPUTS = ("boxes", "scores", "max_output_size", "iou_threshold", "score_threshold")


@op("RoiAlign", limits="mode `avg`; on XLA only with a `sampling_ratio`")
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] | None = None,
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    site: Site,
) -> Value:
    is_centred = (
        coordinate_transformation_mode or ("half_pixel" if site.opset >= 16 else "")
    ) == "half_pixel"
    if spare := not sizes.is_static(rois.shape):  # There may be no region, which LiteRT's kernels refuse.
        rois = concat(rois, constant([[0] * 4], rois.dtype), axis=0)
        batch_indices = concat(batch_indices, constant([0], batch_indices.dtype), axis=0)
    left, top, right, bottom = tf.unstack(rois.tensor() * spatial_scale - 0.5 * is_centred, 4, axis=1)
    _, channels, height, width = x.shape

    def samples(start: tf.Tensor, end: tf.Tensor, bins: int, length: Dim) -> tuple[tf.Tensor, tf.Tensor]:
        """The pixels that each bin reads along one axis, and their shares: [rois, bins, pixels]."""
        size = tf.reshape((end - start if is_centred else tf.maximum(end - start, 1)) / bins, [-1, 1, 1])
        count = float(sampling_ratio) or tf.maximum(tf.math.ceil(size), 1)
        steps = tf.range(float(sampling_ratio) or tf.maximum(tf.reduce_max(count), 1))
        offsets = tf.reshape(tf.range(float(bins)), [-1, 1]) + (steps + 0.5) / count
        places, last = (
            tf.reshape(start, [-1, 1, 1]) + offsets * size,
            tf.cast(sizes.scalar(length - 1), tf.float32),
        )
        is_read = (
            (places >= -1)
            & (places <= last + 1)
            & (steps < (count if sampling_ratio else tf.math.ceil(size)))
        )
        share, places = tf.cast(is_read, tf.float32) / count, tf.minimum(tf.maximum(places, 0), last)
        low = tf.floor(places)
        pixels = tf.cast(tf.concat([low, tf.minimum(low + 1, last)], -1), tf.int32)
        return pixels, tf.concat([share * (1 - places + low), share * (places - low)], -1)

    rows, row_shares = samples(top, bottom, output_height, height)
    columns, column_shares = samples(left, right, output_width, width)
    rows += tf.reshape(batch_indices.cast(tf.int32).tensor(), [-1, 1, 1]) * sizes.scalar(height)

    def paired(combine: Any, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        """[rois x height x width, pixels of a bin]."""
        first = tf.gather(first, np.repeat(range(output_height), output_width), axis=1)
        second = tf.gather(second, np.tile(range(output_width), output_height), axis=1)
        pairs = combine(tf.expand_dims(first, 3), tf.expand_dims(second, 2))
        return tf.reshape(pairs, [-1, tf.shape(first)[2] * tf.shape(second)[2]])

    pixels = tf.reshape(x.tensor(channels_last(4)), sizes.vector([-1, channels]))
    read = tf.gather(pixels, paired(tf.add, rows * sizes.scalar(width), columns))
    means = tf.reduce_sum(read * tf.expand_dims(paired(tf.multiply, row_shares, column_shares), 2), 1)
    regions = tf.reshape(means, sizes.vector([-1, output_height, output_width, channels]))
    return Value(regions[:-1] if spare else regions, channels_last(4))
