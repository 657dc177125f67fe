"""Slicing and joining."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import Site, op
from modelbuild_onnx_source.translation.values import INT32, Value, common_order

#: XNNPACK takes on a concatenation of more axes, and then fails.
_MOST_AXES = 6


@op("Concat")
def concat(*parts: Value, axis: int) -> Value:
    filled = [part for part in parts if part.shape != (0,) and part.shape[part.axis(axis)] != 0]
    parts = tuple(filled or parts[:1])
    if len(parts) == 1:
        return parts[0]
    if parts[0].rank > _MOST_AXES:
        axis = parts[0].axis(axis)
        before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
        merged = (x.reshaped([sizes.product(before), x.shape[axis], sizes.product(after)]) for x in parts)
        joined = concat(*merged, axis=1)
        return joined.reshaped([*before, joined.shape[1], *after])
    order = common_order(parts)
    whole = Value(tf.concat([part.tensor(order) for part in parts], order.index(parts[0].axis(axis))), order)
    whole.parts = parts if whole.is_tensor and whole.rank == 1 else ()
    return whole


def sliced(x: Value, slices: Mapping[int, slice]) -> Value:
    """Python's slices, by axis. Their ends may be unknown sizes."""
    whole = slice(None)
    slices = {
        x.axis(axis): each
        for axis, each in slices.items()
        if (each.start or 0, each.step or 1) != (0, 1) or each.stop not in (None, x.shape[axis], INT32.max)
    }
    if not slices:
        return x

    def stored(each: slice) -> slice:
        # An open start spares TFLite its `long_slice` repair, and so a second conversion.
        start = None if (each.start, each.step or 1) == (0, 1) else each.start
        return slice(*(None if end is None else sizes.scalar(end) for end in (start, each.stop, each.step)))

    tensor = x.stored[tuple(stored(slices.get(axis, whole)) for axis in x.order)]
    result = Value(tensor, x.order)
    result.learn(None if axis in slices else dim for axis, dim in enumerate(x.shape))
    return result


@op("Slice")
def slice_(
    x: Value, starts: Value, ends: Value, axes: Sequence[int] = (), steps: Value | None = None
) -> Value:
    def clamped(start: Dim, end: Dim, step: Dim, length: Dim) -> slice:
        if not (isinstance(start, int) and isinstance(end, int) and isinstance(step, int)):
            return slice(start, end, step)
        if not isinstance(length, int):
            return slice(start, None if end * np.sign(step) == INT32.max else end, step)
        # Unlike Python, ONNX starts from the first element if a backward slice starts before it.
        taken = range(length)[max(start, -length) : end : step]
        return slice(taken.start, None if taken.stop < 0 else taken.stop, step) if taken else slice(0, 0)

    count = len(firsts := starts.dims())
    rows = axes or range(count), firsts, ends.dims(), steps.dims() if steps else [1] * count
    slices = {
        axis: clamped(a, b, step, x.shape[x.axis(axis)]) for axis, a, b, step in zip(*rows, strict=True)
    }
    return sliced(x, slices)


def pieces(x: Value, lengths: Sequence[Dim], axis: int) -> list[Value]:
    is_known = sizes.is_static(lengths) and all(lengths)
    if is_known and x.is_tensor and x.dtype == tf.float32 and len(lengths) > 1:
        parts = tf.split(x.stored, len(lengths) if len(set(lengths)) == 1 else list(lengths), x.place(axis))
        before, after = x.shape[: x.axis(axis)], x.shape[x.axis(axis) + 1 :]
        return [Value(part, x.order, [*before, n, *after]) for part, n in zip(parts, lengths, strict=True)]
    ends: list[Dim] = list(itertools.accumulate(lengths, initial=0))
    return [sliced(x, {axis: slice(start, end)}) for start, end in itertools.pairwise(ends)]


@op("Split")
def split(
    x: Value, split: Value | None = None, *, axis: int = 0, num_outputs: int = 0, site: Site
) -> tuple[Value, ...]:
    if split is not None and split.shape != (0,):
        return tuple(pieces(x, split.dims(), axis))
    count, length = num_outputs or site.outputs, x.shape[x.axis(axis)]
    each = sizes.exact_quotient(length, count) or (length + (count - 1)) // count
    return tuple(pieces(x, [each] * (count - 1) + [length - each * (count - 1)], axis))
