"""Shapes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import Site, op
from modelbuild_onnx_source.translation.values import INT32, Value, channels_last, common_order


@op("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return Value.of_dims(x.shape[start:end])


@op("Size")
def size_of(x: Value) -> Value:
    return Value.of_dims(sizes.product(x.shape))


@op("Reshape")
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    dims = shape.dims()
    for axis, (old, new) in enumerate(zip(x.shape, dims, strict=False)):
        if not allowzero and new == 0:
            dims[axis] = old
        elif not allowzero and isinstance(new, sizes.Size) and sizes.may_be_negative(new):
            dims[axis] = sizes.derived(lambda a, b: tf.where(b == 0, a, b), old, new, signed=True)
    if any(isinstance(dim, sizes.Size) and sizes.may_be_negative(dim) for dim in dims):
        return Value(tf.reshape(x.tensor(), sizes.vector(dims)))
    if -1 in dims:
        others = sizes.product(dim for dim in dims if dim != -1)
        dims[dims.index(-1)] = sizes.quotient(sizes.product(x.shape), others)
    if sizes.is_static([*dims, *x.shape]) and sizes.product(dims) != sizes.product(x.shape):
        raise Misfit(f"cannot make {shape.dims()} of {list(x.shape)}")
    return x.reshaped(dims)


@op("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    return x.reshaped([sizes.product(x.shape[:axis]), sizes.product(x.shape[axis:])])


@op("Squeeze")
def squeeze(x: Value, axes: Sequence[int] = ()) -> Value:
    if not axes:
        dims = sizes.static(x.shape, "its input's shape, or else `axes`,")
        return x.reshaped([dim for dim in dims if dim != 1])
    lost = {x.axis(axis) for axis in axes}
    return x.reshaped([dim for axis, dim in enumerate(x.shape) if axis not in lost])


@op("Unsqueeze")
def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    rank, dims = x.rank + len(axes), iter(x.shape)
    added = {axis % rank for axis in axes if -rank <= axis < rank}
    if len(added) < len(axes):
        raise Misfit(f"cannot add the axes {list(axes)} to {list(x.shape)}")
    return x.reshaped([1 if axis in added else next(dims) for axis in range(rank)])


@op("Transpose")
def transpose(x: Value, *, perm: Sequence[int] = ()) -> Value:
    return x.transposed(perm or range(x.rank)[::-1])


def broadcast_shapes(first: Sequence[Dim], second: Sequence[Dim]) -> list[Dim]:
    def joined(a: Dim, b: Dim) -> Dim:
        if a == b or b == 1 or (isinstance(a, int) and a != 1):
            return a
        if a == 1 or isinstance(b, int):
            return b
        return sizes.derived(lambda one, other: tf.where(one == 1, other, one), a, b)

    return [joined(*pair) for pair in itertools.zip_longest(first[::-1], second[::-1], fillvalue=1)][::-1]


def broadcast_to(x: Value, shape: Sequence[Dim]) -> Value:
    x = x.with_rank(len(shape))
    if x.shape == tuple(shape):
        return x
    return Value(tf.broadcast_to(x.stored, sizes.vector([shape[axis] for axis in x.order])), x.order, shape)


@op("Expand")
def expand(x: Value, shape: Value) -> Value:
    return broadcast_to(x, broadcast_shapes(shape.dims(), x.shape))


@op("Tile")
def tile(x: Value, repeats: Value) -> Value:
    counts = repeats.dims()
    if counts == [1] * x.rank:
        return x
    shape = [dim * count for dim, count in zip(x.shape, counts, strict=True)]
    return Value(tf.tile(x.stored, sizes.vector([counts[axis] for axis in x.order])), x.order, shape)


@op("Concat")
def concat(*parts: Value, axis: int) -> Value:
    parts = (
        tuple(part for part in parts if part.shape[axis : axis + 1 or None] != (0,) != part.shape)
        or parts[:1]
    )
    if len(parts) == 1:
        return parts[0]
    order = common_order(parts)
    return Value(tf.concat([part.tensor(order) for part in parts], order.index(parts[0].axis(axis))), order)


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
        return slice(
            *(None if end is None else sizes.scalar(end) for end in (each.start, each.stop, each.step))
        )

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

    first = starts.dims()
    ranges = zip(
        axes or range(len(first)),
        first,
        ends.dims(),
        steps.dims() if steps else [1] * len(first),
        strict=True,
    )
    return sliced(x, {axis: clamped(*ends, x.shape[x.axis(axis)]) for axis, *ends in ranges})


def pieces(x: Value, lengths: Sequence[Dim], axis: int) -> list[Value]:
    if (
        x.is_tensor
        and x.dtype == tf.float32
        and len(lengths) > 1
        and sizes.is_static(lengths)
        and all(lengths)
    ):
        is_even = len(set(lengths)) == 1
        parts = tf.split(x.stored, len(lengths) if is_even else list(lengths), x.place(axis))
        shapes = (
            [length if each == x.axis(axis) else dim for each, dim in enumerate(x.shape)]
            for length in lengths
        )
        return [Value(part, x.order, shape) for part, shape in zip(parts, shapes, strict=True)]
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


@op("Pad")
def pad(
    x: Value,
    pads: Value,
    value: Value | None = None,
    axes: Sequence[int] = (),
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Value:
    amounts, chosen = pads.dims(), [x.axis(axis) for axis in axes or range(x.rank)]
    widths = dict(zip(chosen, zip(amounts[: len(chosen)], amounts[len(chosen) :], strict=True), strict=True))
    added = {axis: (_positive(a), _positive(b)) for axis, (a, b) in widths.items()}
    added = {axis: pair for axis, pair in added.items() if pair != (0, 0)}

    def cropped(x: Value) -> Value:
        """By the negative widths."""
        cuts = {axis: [_positive(width * -1) for width in pair] for axis, pair in widths.items()}
        return sliced(x, {axis: slice(start, x.shape[axis] - end) for axis, (start, end) in cuts.items()})

    if mode == "constant":
        fill = value.cast(x.dtype).reshaped([]) if value and value.shape != (0,) else None
        return cropped(padded(x, added, fill))
    x = cropped(x)
    if mode == "reflect" and added and x.dtype.is_floating:
        return Value(tf.pad(x.stored, _paddings(x, added), "REFLECT"), x.order)
    for axis, (before, after) in added.items():
        x = _extended(x, axis, before, after, mode)
    return x


def _positive(width: Dim) -> Dim:
    if isinstance(width, int):
        return max(width, 0)
    if not sizes.may_be_negative(width):
        return width
    return sizes.derived(tf.maximum, width, 0) if sizes.may_be_negative(width * -1) else 0


def padded(x: Value, widths: Mapping[int, tuple[Dim, Dim]], fill: Value | None = None) -> Value:
    if all(pair == (0, 0) for pair in widths.values()):
        return x
    number: Any = 0 if fill is None or fill.number == 0 else fill.tensor()
    return Value(tf.pad(x.stored, _paddings(x, widths), constant_values=number), x.order)


def _paddings(x: Value, widths: Mapping[int, tuple[Dim, Dim]]) -> tf.Tensor:
    pairs = [[sizes.scalar(width) for width in widths.get(axis, (0, 0))] for axis in x.order]
    return tf.convert_to_tensor(pairs, tf.int32)


def _extended(x: Value, axis: int, before: Dim, after: Dim, mode: str) -> Value:
    length = x.shape[axis]
    with sizes.ahead_of_time(before, after, length):
        places, last = (
            tf.range(sizes.scalar(before * -1), sizes.scalar(length + after)),
            sizes.scalar(length - 1),
        )
        if mode == "edge":
            places = tf.minimum(tf.maximum(places, 0), last)
        else:
            places = places % (last + 1) if mode == "wrap" else last - tf.abs(last - tf.abs(places))
        indices = Value(places)
    return Value(tf.gather(x.stored, indices.tensor(), axis=x.place(axis)), x.order)


@op("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    if mode == "DCR":
        return Value(tf.nn.depth_to_space(x.tensor(channels_last(4)), blocksize), channels_last(4))
    batch, channels, height, width = x.shape
    channels //= blocksize**2
    blocks = x.reshaped([batch, channels, blocksize, blocksize, height, width]).transposed([0, 1, 4, 2, 5, 3])
    return blocks.reshaped([batch, channels, height * blocksize, width * blocksize])


@op("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    result = Value(tf.nn.space_to_depth(x.tensor(channels_last(4)), blocksize), channels_last(4))
    if mode == "DCR":
        return result
    blocks = result.reshaped([x.shape[0], blocksize**2, x.shape[1], *result.shape[2:]])
    return blocks.transposed([0, 2, 1, 3, 4]).reshaped(result.shape)
