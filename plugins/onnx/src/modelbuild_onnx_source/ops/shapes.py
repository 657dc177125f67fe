"""Shapes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, channels_last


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
