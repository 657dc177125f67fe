"""Matrix products and convolutions. Both are the runtime's `matmul`, with other tables of offsets."""

from __future__ import annotations

import math
from collections.abc import Sequence

from modelbuild_xla.c_library.arrays import HALVES, Array, Index, Unsupported, loops, strides, weighted_sum
from modelbuild_xla.c_library.code import Code
from modelbuild_xla.c_library.ops.elementwise import converted
from modelbuild_xla.c_library.ops.layout import padded, reshaped, reversed_along, transposed
from modelbuild_xla.c_library.translator import Rule, Translator, dtype_of, shape_of
from modelbuild_xla.convolutions import Convolution
from modelbuild_xla.jaxlib_api import Operation, stablehlo

#: For each of several axes, its size and how far a step along it goes in a buffer.
Axes = Sequence[tuple[int, int]]

# With fewer columns than this, most of each vector would be idle.
_NARROW = 8


def _product_dtype(op: Operation) -> str:
    """The narrowest of the runtime's types that gives the op's result."""
    dtype = dtype_of(op.result)
    if dtype.startswith("complex"):
        return "complex128"
    if "float" in dtype:
        return "float32" if dtype in HALVES else dtype
    return "int64" if dtype.endswith("64") else "int32"


def _offsets(code: Code, axes: Axes) -> Array:
    """Where each index over these axes lies."""
    steps = [step for _, step in axes]
    return code.stored(
        Array(tuple(size for size, _ in axes), "int64", lambda index: weighted_sum(index, steps))
    )


def _multiply(
    code: Code,
    a: Array,
    rows: Axes,
    columns: Axes,
    b: Array,
    c: Array,
    width: int,
    parts: Sequence[tuple[int, ...]],
) -> None:
    """One product for each index over `parts`, which have a size and then a step in each of a, b and c."""
    starts, within = _offsets(code, rows), _offsets(code, columns)

    def call(index: Index) -> str:
        at_a, at_b, at_c = (
            f"{array.buffer} + {weighted_sum(index, [part[number] for part in parts])}"
            for number, array in enumerate((a, b, c), 1)
        )
        sizes, tables = f"{starts.size}, {width}, {within.size}", f"{starts.buffer}, {within.buffer}"
        return f"matmul_{c.dtype}({sizes}, {at_a}, {tables}, {at_b}, {at_c}, {c.shape[-1]});"

    code.statement(loops([part[0] for part in parts], call))


def _dot(translator: Translator, op: Operation, left: Array, right: Array) -> Array:
    numbers, code = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"]), translator.code
    sides = [
        (left, numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions),
        (right, numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions),
    ]
    free = [
        [axis for axis in range(len(each.shape)) if axis not in batch + summed]
        for each, batch, summed in sides
    ]
    m, n = (math.prod(side[0].shape[axis] for axis in axes) for side, axes in zip(sides, free, strict=True))
    if is_swapped := n < min(m, _NARROW):
        sides, free, m, n = sides[::-1], free[::-1], n, m
    (a, a_batch, a_summed), (b, b_batch, b_summed) = sides
    dtype = _product_dtype(op)
    a = code.stored(converted(a, dtype))
    b = code.stored(converted(transposed(code, b, [*b_batch, *b_summed, *free[1]]), dtype))
    of_a = list(zip(a.shape, strides(a.shape), strict=True))
    c = code.scratch([*b.shape[: len(b_batch)], m, n], dtype)
    parts = [(*of_a[axis], strides(b.shape)[at], strides(c.shape)[at]) for at, axis in enumerate(a_batch)]
    _multiply(code, a, [of_a[axis] for axis in free[0]], [of_a[axis] for axis in a_summed], b, c, n, parts)
    if is_swapped:
        c = transposed(code, c, [*range(len(parts)), len(parts) + 1, len(parts)])
    return converted(reshaped(code, c, shape_of(op.result)), dtype_of(op.result))


def _convolution(translator: Translator, op: Operation, image: Array, kernel: Array) -> Array:
    """Each patch of the image is a row, and each group of features has a product of its own."""
    if op.attributes["batch_group_count"].value != 1:
        raise Unsupported("it has a convolution over groups of the batch, as only gradients do")
    conv, code, dtype = Convolution.of(op), translator.code, _product_dtype(op)
    axes, taps = conv.axes, conv.axes.kernel_spatial_dimensions
    image = code.stored(padded(code, converted(image, dtype), "0", *conv.input_padding()))
    if flipped := [axis for axis, is_reversed in zip(taps, conv.is_reversed, strict=True) if is_reversed]:
        kernel = reversed_along(kernel, flipped)
    order = [*taps, axes.kernel_input_feature_dimension, axes.kernel_output_feature_dimension]
    kernel = code.stored(converted(transposed(code, kernel, order), dtype))
    order = [axes.output_batch_dimension, *axes.output_spatial_dimensions, axes.output_feature_dimension]
    result = code.scratch([shape_of(op.result)[axis] for axis in order], dtype)

    steps = strides(image.shape)
    rows, columns = [(result.shape[0], steps[axes.input_batch_dimension])], []
    for number, axis in enumerate(axes.input_spatial_dimensions):
        rows.append((result.shape[1 + number], steps[axis] * conv.strides[number]))
        columns.append((kernel.shape[number], steps[axis] * conv.kernel_dilation[number]))
    depth, width, step = (
        kernel.shape[-2],
        kernel.shape[-1] // conv.groups,
        steps[axes.input_feature_dimension],
    )
    groups = [(conv.groups, depth * step, width, width)]
    _multiply(code, image, rows, [*columns, (depth, step)], kernel, result, width, groups)
    laid_out = transposed(code, result, [order.index(axis) for axis in range(len(order))])
    return converted(laid_out, dtype_of(op.result))


RULES: dict[str, Rule] = {"convolution": _convolution, "dot_general": _dot}
