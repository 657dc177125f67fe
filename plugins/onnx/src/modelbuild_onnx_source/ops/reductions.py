"""Reductions and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.arithmetic import widened
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value

#: Takes a tensor, axes, and whether to keep them.
Reducer = Callable[[tf.Tensor, list[int], bool], tf.Tensor]


def reduce(reducer: Reducer, x: Value, axes: Sequence[int], keepdims: bool = True) -> Value:
    axes = [x.axis(axis) for axis in axes]
    result = reducer(x.stored, sorted(x.place(axis) for axis in axes), keepdims)
    if not keepdims:
        return x.without(axes, result)
    return Value(result, x.order, [1 if axis in axes else dim for axis, dim in enumerate(x.shape)])


def _norm(x: tf.Tensor, axes: list[int], keep: bool) -> tf.Tensor:
    total = tf.reduce_sum(x * x, axes, keep)
    return tf.sqrt(total) if x.dtype.is_floating else tf.cast(tf.sqrt(tf.cast(total, tf.float32)), x.dtype)


def _log_sum_exp(x: tf.Tensor, axes: list[int], keep: bool) -> tf.Tensor:
    peak = tf.clip_by_value(tf.reduce_max(x, axes, True), x.dtype.min, x.dtype.max)
    result = tf.math.log(tf.reduce_sum(tf.exp(x - peak), axes, True)) + peak
    return result if keep or not axes else tf.squeeze(result, axes)


def _reduction(reducer: Reducer, of_booleans: Reducer | None) -> Callable[..., Value]:
    def translate(
        x: Value, axes: Sequence[int] = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Value:
        axes = axes if axes or noop_with_empty_axes else range(x.rank)
        chosen = of_booleans if of_booleans and x.dtype == tf.bool else reducer
        return reduce(chosen, widened(x), axes, bool(keepdims)).cast(x.dtype)

    return translate


_REDUCERS: dict[str, Reducer] = {
    "ReduceL1": lambda x, *how: tf.reduce_sum(tf.abs(x), *how),
    "ReduceL2": _norm,
    "ReduceLogSum": lambda x, *how: tf.math.log(tf.reduce_sum(x, *how)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": tf.reduce_max,
    "ReduceMean": tf.reduce_mean,
    "ReduceMin": tf.reduce_min,
    "ReduceProd": tf.reduce_prod,
    "ReduceSum": tf.reduce_sum,
    "ReduceSumSquare": lambda x, *how: tf.reduce_sum(x * x, *how),
}
_OF_BOOLEANS = {"ReduceMax": tf.reduce_any, "ReduceMin": tf.reduce_all}
for _name, _reducer in _REDUCERS.items():
    op(_name)(_reduction(_reducer, _OF_BOOLEANS.get(_name)))


def _position(find: Callable[..., tf.Tensor]) -> Callable[..., Value]:
    def translate(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        def reducer(tensor: tf.Tensor, places: list[int], keep: bool) -> tf.Tensor:
            if select_last_index:
                last = tf.cast(sizes.scalar(x.shape[axis] - 1), tf.int64)
                found = last - find(tf.reverse(tensor, places), *places)
            else:
                found = find(tensor, *places)
            return tf.expand_dims(found, *places) if keep else found

        return reduce(reducer, widened(x), [axis], bool(keepdims))

    return translate


op("ArgMax")(_position(tf.argmax))
op("ArgMin")(_position(tf.argmin))


@op("TopK")
def top_k(x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    """Results are always sorted, which is one of the orders that `sorted=0` allows."""

    def ranked(tensor: tf.Tensor) -> tf.Tensor:
        return tensor if largest else -tensor if tensor.dtype.is_floating else -1 - tensor

    order, (count,) = x.order_ending(axis), k.dims()
    values, indices = tf.math.top_k(ranked(widened(x).tensor(order)), sizes.scalar(count))
    return Value(ranked(values), order).cast(x.dtype), Value(indices, order).cast(tf.int64)


@op("CumSum")
def cumsum(x: Value, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return x.map(lambda tensor: tf.cumsum(tensor, x.place(axis), bool(exclusive), bool(reverse)))


@op("CumProd", limits="along an axis of known length")
def cumprod(x: Value, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """Each round multiplies by the products that end twice as far back."""
    (length,), place = sizes.static([x.shape[axis]], "the length of its axis"), x.place(axis)

    def shifted(tensor: tf.Tensor, distance: int) -> tf.Tensor:
        pads = np.zeros((x.rank, 2), np.int32)
        pads[place, reverse] = distance
        kept: Any = slice(distance, None) if reverse else slice(length)
        return tf.pad(tensor, pads, constant_values=1)[(slice(None),) * place + (kept,)]

    result = shifted(x.stored, 1) if exclusive else x.stored
    for power in range((length - 1).bit_length()):
        result *= shifted(result, 2**power)
    return x.like(result)
