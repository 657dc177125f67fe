"""Indexing."""

from __future__ import annotations

from typing import Literal

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.arithmetic import arithmetic
from modelbuild_onnx_source.ops.shapes import broadcast_to
from modelbuild_onnx_source.ops.slicing import concat, sliced
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, elementwise

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

#: How to combine the updates of one place, and then that with what was there.
_COMBINERS = {
    "add": (tf.math.unsorted_segment_sum, tf.add),
    "mul": (tf.math.unsorted_segment_prod, tf.multiply),
    "max": (tf.math.unsorted_segment_max, tf.maximum),
    "min": (tf.math.unsorted_segment_min, tf.minimum),
}


def _from_start(indices: Value, *lengths: Dim) -> Value:
    """ONNX's indices may count from the end. With several lengths, the last axis has an index into each."""
    indices = indices.cast(tf.int32)
    if indices.is_constant and (indices.data >= 0).all():
        return indices
    with sizes.ahead_of_time(indices.data, *lengths):
        ends = Value(
            sizes.vector(lengths) if len(lengths) > 1 else tf.convert_to_tensor(sizes.scalar(*lengths))
        )
        return elementwise(lambda index, end: tf.where(index < 0, index + end, index), indices, ends)


@op("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = x.axis(axis)
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    if indices.number is not None and x.is_tensor:
        return sliced(x, {axis: slice(indices.number, indices.number + 1 or None)}).reshaped(shape)
    order: list[int] = []
    for each in x.order:
        order += (
            range(axis, axis + indices.rank) if each == axis else [each + (indices.rank - 1) * (each > axis)]
        )
    found = tf.gather(x.stored, _from_start(indices, x.shape[axis]).tensor(), axis=x.place(axis))
    return Value(found, order, shape)


def _places(x: Value, indices: Value, axis: int) -> Value:
    """For each index along an axis, its element's place in the flattened tensor."""
    indices, axis = _from_start(indices, x.shape[axis]), x.axis(axis)
    with sizes.ahead_of_time(*x.shape, *indices.shape):
        offsets = tf.zeros([1] * x.rank, tf.int32)
        for each, dim in enumerate(indices.shape):
            if each != axis and dim != 1:
                steps = tf.range(sizes.scalar(dim)) * sizes.scalar(sizes.product(x.shape[each + 1 :]))
                offsets += tf.reshape(steps, [1] * each + [-1] + [1] * (x.rank - each - 1))
        starts = Value(offsets)
    stride = sizes.product(x.shape[axis + 1 :])
    with sizes.ahead_of_time(starts.data, indices.data, stride):
        return Value(indices.tensor() * sizes.scalar(stride) + starts.tensor(), shape=indices.shape)


def _flat(x: Value, axes: int | None = None) -> Value:
    """With its first axes, or all, made one."""
    axes = x.rank if axes is None else axes
    return x.reshaped([sizes.product(x.shape[:axes]), *x.shape[axes:]])


@op("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return Value(tf.gather(_flat(x).tensor(), _places(x, indices, axis).tensor()), shape=indices.shape)


def _rows(x: Value, indices: Value, batch_dims: int = 0) -> tuple[Value, int]:
    """The rows that tuples of indices choose, and how many of the first axes make up the rows."""
    (depth,) = sizes.static(indices.shape[-1:], "how many axes it indexes")
    indexed = x.shape[batch_dims : batch_dims + depth]
    indices = _from_start(indices, *indexed)
    with sizes.ahead_of_time(indices.data, *x.shape[: batch_dims + depth]):
        strides = sizes.vector([sizes.product(indexed[axis + 1 :]) for axis in range(depth)])
        rows = tf.reduce_sum(indices.tensor() * strides, -1)
        if batch_dims:
            batch = indices.shape[:batch_dims]
            starts = tf.range(sizes.scalar(sizes.product(batch))) * sizes.scalar(sizes.product(indexed))
            rows += tf.reshape(starts, sizes.vector([*batch, *[1] * (indices.rank - 1 - batch_dims)]))
        return Value(rows, shape=indices.shape[:-1]), batch_dims + depth


@op("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    rows, axes = _rows(x, indices, batch_dims)
    return Value(tf.gather(_flat(x, axes).tensor(), rows.tensor()), shape=[*rows.shape, *x.shape[axes:]])


def scattered(x: Value, rows: Value, updates: Value, reduction: Reduction = "none") -> Value:
    """Update the rows of x that a vector names."""
    count = sizes.scalar(x.shape[0])
    if reduction == "mean":
        counts = Value(tf.math.unsorted_segment_sum(tf.ones_like(rows.tensor()), rows.tensor(), count) + 1)
        counts = counts.cast(x.dtype).reshaped([x.shape[0], *[1] * (x.rank - 1)])
        divide = tf.realdiv if x.dtype.is_floating else tf.math.floordiv
        return arithmetic(divide, scattered(x, rows, updates, "add"), counts)
    if reduction != "none":
        segment, combine = _COMBINERS[reduction]
        return arithmetic(combine, x, Value(segment(updates.tensor(), rows.tensor(), count)))
    # TFLite's own update multiplies by a mask, which makes NaN of infinities and adds up repeated indices.
    with sizes.ahead_of_time(rows.data, count):
        writers = tf.math.unsorted_segment_max(tf.range(sizes.scalar(rows.shape[0])), rows.tensor(), count)
        sources = Value(tf.where(writers < 0, tf.range(count), tf.maximum(writers, 0) + count))
    return Value(tf.gather(concat(x, updates, axis=0).tensor(), sources.tensor()), shape=x.shape)


@op("Scatter", "ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: Reduction = "none"
) -> Value:
    return scattered(_flat(x), _flat(_places(x, indices, axis)), _flat(updates), reduction).reshaped(x.shape)


@op("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: Reduction = "none") -> Value:
    rows, axes = _rows(x, indices)
    return scattered(_flat(x, axes), _flat(rows), _flat(updates, rows.rank), reduction).reshaped(x.shape)


@op("TensorScatter")
def tensor_scatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Value:
    axis = cache.axis(axis)
    steps = tf.range(sizes.scalar(update.shape[axis]))
    places = tf.reshape(steps, [1] * axis + [-1] + [1] * (cache.rank - axis - 1))
    if starts is not None:
        places += tf.reshape(starts.cast(tf.int32).tensor(), [-1] + [1] * (cache.rank - 1))
    if mode == "circular":
        places %= sizes.scalar(cache.shape[axis])
    return scatter_elements(cache, broadcast_to(Value(places), update.shape), update, axis=axis)


@op("NonZero", limits="not on XLA, as its size depends on the data")
def non_zero(x: Value) -> Value:
    return Value(tf.where(x.with_rank(max(x.rank, 1)).cast(tf.bool).tensor()), [1, 0])


@op("Compress", limits="on XLA only with a constant condition")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    x, axis = (_flat(x), 0) if axis is None else (x, axis)
    kept = np.flatnonzero(condition.data) if condition.is_constant else tf.where(condition.tensor())[:, 0]
    return Value(tf.gather(x.stored, kept, axis=x.place(axis)), x.order)


@op("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    (count,) = depth.cast(tf.int64).dims()
    axis %= indices.rank + 1
    marks = tf.equal(tf.expand_dims(_from_start(indices, count).tensor(), -1), tf.range(sizes.scalar(count)))
    off, on = tf.unstack(values.tensor(), 2)
    return Value(tf.where(marks, on, off), [*range(axis), *range(axis + 1, indices.rank + 1), axis])


@op("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    places = x.place(time_axis), x.place(batch_axis)
    return x.map(lambda tensor: tf.reverse_sequence(tensor, lengths.cast(tf.int32).tensor(), *places))


@op("Unique", limits="without `axis`; not on XLA, as its size depends on the data")
def unique(x: Value, *, sorted: int = 1) -> tuple[Value, ...]:
    values, inverse = tf.unique(_flat(x).tensor())
    count, places = tf.size(values), tf.range(tf.size(inverse))
    if sorted:
        ranking = tf.math.top_k(-values, count).indices
        ranks = tf.math.unsorted_segment_sum(tf.range(count), ranking, count)
        values, inverse = tf.gather(values, ranking), tf.gather(ranks, inverse)
    firsts = tf.math.unsorted_segment_min(places, inverse, count)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(places), inverse, count)
    return Value(values), *(Value(each).cast(tf.int64) for each in (firsts, inverse, counts))
