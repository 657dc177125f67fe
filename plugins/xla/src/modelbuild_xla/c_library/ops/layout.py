"""Ops that make arrays, or move their elements to places that are known while compiling."""

from __future__ import annotations

import math
from collections.abc import Sequence

from modelbuild_xla import modules
from modelbuild_xla.c_library.arrays import Array, Index, literal
from modelbuild_xla.c_library.code import Code
from modelbuild_xla.c_library.ops.elementwise import converted
from modelbuild_xla.c_library.translator import Rule, Translator, dtype_of, shape_of
from modelbuild_xla.jaxlib_api import Operation


def transposed(code: Code, array: Array, order: Sequence[int]) -> Array:
    shape = [array.shape[axis] for axis in order]
    moved = [axis for axis in order if array.shape[axis] != 1]
    if moved == sorted(moved):
        return reshaped(code, array, shape)
    if array.value is not None:
        return code.constant(array.value.transpose(order))
    return array.view(shape, lambda index: [index[order.index(axis)] for axis in range(len(order))])


def reshaped(code: Code, array: Array, shape: Sequence[int]) -> Array:
    if array.value is not None:
        return code.constant(array.value.reshape(shape))
    if array.buffer or [size for size in shape if size != 1] != [size for size in array.shape if size != 1]:
        # Working an index out by division would keep the loop from vectorizing.
        return Array.in_buffer(str(code.stored(array).buffer), shape, array.dtype)

    def source(index: Index) -> Index:
        varying = (each for each, size in zip(index, shape, strict=True) if size != 1)
        return ["0" if size == 1 else next(varying) for size in array.shape]

    return array.view(shape, source)


def stepped(index: Index, starts: Sequence[object], steps: Sequence[int]) -> Index:
    return [f"{start} + ({each}) * {step}" for each, start, step in zip(index, starts, steps, strict=True)]


def sliced(array: Array, starts: Sequence[object], shape: Sequence[int]) -> Array:
    return array.view(shape, lambda index: stepped(index, starts, [1] * len(shape)))


def padded(
    code: Code, array: Array, fill: str, low: Sequence[int], high: Sequence[int], between: Sequence[int]
) -> Array:
    """A negative amount cuts elements off."""
    if not any([*low, *high, *between]):
        return code.cheap(array)
    shape, firsts, counts, steps = [], [], [], [gap + 1 for gap in between]
    for size, before, after, step in zip(array.shape, low, high, steps, strict=True):
        shape.append(before + max(0, (size - 1) * step + 1) + after)
        firsts.append(max(0, math.ceil(-before / step)))
        counts.append(max(0, size - firsts[-1] - max(0, math.ceil(-after / step))))
    result = code.copy(Array.filled(shape, array.dtype, fill))
    starts = [before + first * step for before, first, step in zip(low, firsts, steps, strict=True)]
    code.write(result, sliced(array, firsts, counts), lambda index: stepped(index, starts, steps))
    return result


def reversed_along(array: Array, axes: Sequence[int]) -> Array:
    starts = [size - 1 if axis in axes else 0 for axis, size in enumerate(array.shape)]
    steps = [-1 if axis in axes else 1 for axis in range(len(starts))]
    return array.view(array.shape, lambda index: stepped(index, starts, steps))


def _constant(translator: Translator, op: Operation) -> Array:
    return translator.code.constant(modules.array_of(op))


def _iota(translator: Translator, op: Operation) -> Array:
    axis = op.attributes["iota_dimension"].value
    return converted(
        Array(shape_of(op.result), "int64", lambda index: f"({index[axis]})"), dtype_of(op.result)
    )


def _size(translator: Translator, op: Operation, array: Array) -> Array:
    return Array.filled((), "int32", literal(array.shape[op.attributes["dimension"].value], "int32"))


def _unchanged(translator: Translator, op: Operation, *arrays: Array) -> Sequence[Array]:
    return arrays


def _broadcast(translator: Translator, op: Operation, array: Array) -> Array:
    axes, shape = list(op.attributes["broadcast_dimensions"]), shape_of(op.result)
    source = translator.code.cheap(array) if math.prod(shape) > array.size else array
    pairs = list(zip(axes, array.shape, strict=True))
    return source.view(shape, lambda index: ["0" if size == 1 else index[axis] for axis, size in pairs])


def _reshape(translator: Translator, op: Operation, array: Array) -> Array:
    return reshaped(translator.code, array, shape_of(op.result))


def _transpose(translator: Translator, op: Operation, array: Array) -> Array:
    return transposed(translator.code, array, list(op.attributes["permutation"]))


def _reverse(translator: Translator, op: Operation, array: Array) -> Array:
    return reversed_along(array, list(op.attributes["dimensions"]))


def _slice(translator: Translator, op: Operation, array: Array) -> Array:
    starts, steps = list(op.attributes["start_indices"]), list(op.attributes["strides"])
    return array.view(shape_of(op.result), lambda index: stepped(index, starts, steps))


def _pad(translator: Translator, op: Operation, array: Array, fill: Array) -> Array:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    return padded(translator.code, array, fill.at(()), *(list(op.attributes[name]) for name in names))


def _concatenate(translator: Translator, op: Operation, *parts: Array) -> Array:
    axis = op.attributes["dimension"].value
    result = translator.code.scratch(shape_of(op.result), parts[0].dtype)
    starts = [0] * len(result.shape)
    for part in parts:
        translator.code.write(result, part, lambda index: stepped(index, starts, [1] * len(starts)))
        starts[axis] += part.shape[axis]
    return result


RULES: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "constant": _constant,
    "get_dimension_size": _size,
    "iota": _iota,
    "optimization_barrier": _unchanged,
    "pad": _pad,
    "reshape": _reshape,
    "reverse": _reverse,
    "slice": _slice,
    "transpose": _transpose,
}
