"""Ops that pick, move or pair up elements by their indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.toolkit import Expansion, NotApplicable, sizes, static

_MOST_SLICED_AXES = 6


def _roll(attrs: Any, x: tf.Tensor, shifts: Any, axes: Any) -> tf.Tensor:
    shifts = tf.cast(tf.reshape(shifts, [-1]), tf.int32)
    for place, axis in enumerate(np.ravel(static(axes)).tolist()):
        size = tf.shape(x)[axis]
        x = tf.gather(x, (tf.range(size) - shifts[place]) % size, axis=axis)
    return x


def _strided_slice(attrs: Any, x: tf.Tensor, begin: Any, end: Any, strides: Any) -> tf.Tensor:
    """`x[..., None]` on a tensor of unknown size: add the axes first, then slice every axis explicitly."""
    count = len(static(strides))

    def marked(mask: str) -> set[int]:
        return {place for place in range(count) if attrs[f"{mask}_mask"].i >> place & 1}

    ellipsis = marked("ellipsis")
    new_axes = marked("new_axis") - ellipsis
    if x.shape.rank is None:
        raise NotApplicable
    if not ellipsis | new_axes:
        if x.shape.rank <= _MOST_SLICED_AXES:
            raise NotApplicable
        shrunk, starts, stops = marked("shrink_axis"), static(begin), static(end)
        for axis, step in reversed(list(enumerate(static(strides)))):
            start = None if axis in marked("begin") else starts[axis]
            kept = slice(start, None if axis in marked("end") else stops[axis], step)
            x = _sliced_along(x, axis, starts[axis] if axis in shrunk else kept)
        return x
    # For each axis, the place in begin, end and strides that applies to it; `count` takes the whole axis.
    places: list[int] = []
    for place in range(count):
        if place in ellipsis:
            places += [count] * (x.shape.rank + len(new_axes) - count + 1)
        elif place in new_axes:
            x = tf.expand_dims(x, len(places))
            places.append(count)
            new_axes.remove(place)
        else:
            places.append(place)

    def mask(chosen: set[int]) -> int:
        return sum(1 << axis for axis, place in enumerate(places) if place in chosen)

    def spread(values: Any, whole: int) -> tf.Tensor:
        return tf.gather(tf.concat([tf.cast(values, tf.int32), [whole]], 0), places)

    if set(places) <= {count}:
        return x
    bounds = spread(begin, 0), spread(end, 0), spread(strides, 1)
    masks = mask(marked("begin") | {count}), mask(marked("end") | {count})
    return tf.strided_slice(x, *bounds, *masks, shrink_axis_mask=mask(marked("shrink_axis")))


def _sliced_along(x: tf.Tensor, axis: int, kept: int | slice) -> tf.Tensor:
    """Between the other axes, merged, so that the builtin has only three."""
    if kept == slice(None, None, 1):
        return x
    shape = sizes(x)
    part = tf.reshape(x, [-1, shape[axis], math.prod(shape[axis + 1 :])])[:, kept]
    return tf.reshape(part, [*shape[:axis], *sizes(part)[1:-1], *shape[axis + 1 :]])


def _einsum(attrs: Any, first: tf.Tensor, *others: Any) -> tf.Tensor:
    """`ij,ij->i` and its like, where the converter finds no rows or columns for a matrix product."""
    operands, _, result = attrs["equation"].s.decode().partition("->")
    labels = operands.split(",")[0]
    kept = "".join(label for label in labels if label in result)
    if operands != f"{labels},{labels}" or len(set(labels)) < len(labels) or "." in labels or kept != result:
        raise NotApplicable
    return tf.reduce_sum(
        first * others[0], [axis for axis, label in enumerate(labels) if label not in result]
    )


def _diagonal(attrs: Any, x: tf.Tensor, offsets: Any, padding: Any) -> tf.Tensor:
    rows, columns = static(x.shape[-2:])
    offset, *others = set(np.ravel(static(offsets)).tolist())
    if others:
        raise NotApplicable
    places = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns).diagonal(offset)
    return tf.gather(tf.reshape(x, [*sizes(x)[:-2], rows * columns]), places, axis=-1)


def _cross(attrs: Any, a: tf.Tensor, b: Any) -> tf.Tensor:
    def turned(x: Any) -> tf.Tensor:
        return tf.gather(x, [1, 2, 0], axis=-1)

    return turned(a * turned(b) - turned(a) * b)


def _pad(attrs: Any, x: tf.Tensor, margins: Any, value: Any = 0) -> tf.Tensor:
    """The builtin takes five axes at most, so pad one at a time, between the merged others."""
    if len(sizes(x)) <= 5:
        raise NotApplicable
    for axis, (before, after) in enumerate(static(margins)):
        if before or after:
            shape = sizes(x)
            merged = tf.reshape(x, [-1, shape[axis], math.prod(shape[axis + 1 :])])
            padded = tf.pad(
                merged, [[0, 0], [before, after], [0, 0]], constant_values=tf.cast(value, x.dtype)
            )
            x = tf.reshape(padded, [*shape[:axis], shape[axis] + before + after, *shape[axis + 1 :]])
    return x


def _space_to_batch(attrs: Any, x: tf.Tensor, blocks: Any, margins: Any) -> tf.Tensor:
    """Around a dilated 3D convolution. The builtin takes four axes, so move one axis's blocks at a time."""
    if len(sizes(x)) <= 4:
        raise NotApplicable
    x = tf.pad(x, [[0, 0], *static(margins)] + [[0, 0]] * (x.shape.rank - 1 - len(blocks)))
    for axis, block in reversed(list(enumerate(static(blocks), 1))):
        shape = sizes(x)
        parts = tf.reshape(x, [-1, shape[axis] // block, block, math.prod(shape[axis + 1 :])])
        shape[axis] //= block
        x = tf.reshape(tf.transpose(parts, [2, 0, 1, 3]), [-1, *shape[1:]])
    return x


def _batch_to_space(attrs: Any, x: tf.Tensor, blocks: Any, crops: Any) -> tf.Tensor:
    if len(sizes(x)) <= 4:
        raise NotApplicable
    kept = [slice(None)]
    for axis, (block, (before, after)) in enumerate(zip(static(blocks), static(crops), strict=True), 1):
        shape = sizes(x)
        parts = tf.reshape(x, [block, -1, shape[axis], math.prod(shape[axis + 1 :])])
        shape[axis] *= block
        x = tf.reshape(tf.transpose(parts, [1, 2, 0, 3]), [-1, *shape[1:]])
        kept.append(slice(before, shape[axis] - after))
    return x[tuple(kept)]


EXPANSIONS: dict[str, Expansion] = {
    "BatchToSpaceND": _batch_to_space,
    "Cross": _cross,
    "Einsum": _einsum,
    "MatrixDiagPartV3": _diagonal,
    "Pad": _pad,
    "PadV2": _pad,
    "Roll": _roll,
    "SpaceToBatchND": _space_to_batch,
    "StridedSlice": _strided_slice,
}
