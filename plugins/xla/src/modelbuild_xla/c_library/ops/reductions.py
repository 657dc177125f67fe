"""Ops that combine or compare elements by a function of their own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from modelbuild_xla.c_library.arrays import HALVES, Array, Index, c_type, loops, offset
from modelbuild_xla.c_library.ops.elementwise import converted
from modelbuild_xla.c_library.ops.layout import padded
from modelbuild_xla.c_library.translator import Rule, Translator, dtype_of, shape_of
from modelbuild_xla.jaxlib_api import Operation

# Merges runs of doubling length, which is stable.
_MERGE_SORT = """\
int64_t *order = {order}, *merged = {spare}, n = {count};
for (int64_t k = 0; k < n; k++) order[k] = k;
for (int64_t width = 1; width < n; width *= 2) {{
  for (int64_t start = 0; start < n; start += 2 * width) {{
    int64_t middle = min_int64(start + width, n), end = min_int64(start + 2 * width, n);
    for (int64_t k = start, left = start, right = middle; k < end; k++)
      merged[k] = right < end && (left == middle || {right_is_less}) ? order[right++] : order[left++];
  }}
  memcpy(order, merged, n * sizeof *order);
}}"""


def combined_into(
    translator: Translator, op: Operation, totals: Sequence[Array], place: Index, elements: Sequence[str]
) -> str:
    """Statements that fold an element into each total, by the op's function."""
    if _is_sum(op):
        return totals[0].assign(place, f"{totals[0].at(place)} + {elements[0]}")
    values = [*(total.at(place) for total in totals), *elements]
    names = [f"v{number}" for number in range(len(values))]
    reads = (
        f"{c_type(array.dtype)} {name} = {value};"
        for array, name, value in zip([*totals, *totals], names, values, strict=True)
    )
    results = zip(totals, translator.scalars(op.regions[0], names), strict=True)
    return " ".join([*reads, *(total.assign(place, result) for total, result in results)])


def _is_sum(op: Operation) -> bool:
    (block,) = op.regions[0].blocks
    first, *rest = (inner.operation for inner in block.operations)
    is_addition = first.name == "stablehlo.add" and set(first.operands) == set(block.arguments)
    return (
        is_addition
        and list(rest[0].operands) == [first.result]
        and len(rest) == 1
        and "float" in dtype_of(op.result)
    )


def _totals(translator: Translator, op: Operation, starts: Sequence[Array], terms: int) -> list[Array]:
    """Added up in order, a long sum in float32 would lose digits that XLA's keeps."""
    wide = "float64" if _is_sum(op) and terms > 64 else None
    dtypes = [wide or ("float32" if start.dtype in HALVES else start.dtype) for start in starts]
    return [
        translator.code.copy(Array.filled(shape_of(result), dtype, start.at(())))
        for result, start, dtype in zip(op.results, starts, dtypes, strict=True)
    ]


def _results(op: Operation, totals: Sequence[Array]) -> list[Array]:
    return [converted(total, dtype_of(result)) for total, result in zip(totals, op.results, strict=True)]


def _reduce(translator: Translator, op: Operation, *operands: Array) -> Sequence[Array]:
    arrays, starts, axes = (
        operands[: len(op.results)],
        operands[len(op.results) :],
        list(op.attributes["dimensions"]),
    )
    totals = _totals(translator, op, starts, int(np.prod([arrays[0].shape[axis] for axis in axes])))

    def body(index: Index) -> str:
        place = [each for axis, each in enumerate(index) if axis not in axes]
        return combined_into(translator, op, totals, place, [array.at(index) for array in arrays])

    translator.code.kernel(loops(arrays[0].shape, body))
    return _results(op, totals)


def _reduce_window(translator: Translator, op: Operation, *operands: Array) -> Sequence[Array]:
    starts, shape = operands[len(op.results) :], shape_of(op.results[0])
    window, steps, spread, dilation = (
        list(op.attributes.get(name, [1] * len(shape)))
        for name in ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    )
    low, high = np.array(op.attributes.get("padding", [(0, 0)] * len(shape))).reshape(-1, 2).T.tolist()
    arrays = [
        padded(translator.code, array, start.at(()), low, high, [each - 1 for each in spread])
        for array, start in zip(operands, starts, strict=False)
    ]
    totals, outer = _totals(translator, op, starts, int(np.prod(window))), len(shape[:-1])

    def body(index: Index) -> str:
        tap, place = index[outer : outer + len(window)], [*index[:outer], *index[outer + len(window) :]]
        source = [f"{place[a]} * {steps[a]} + {tap[a]} * {dilation[a]}" for a in range(len(shape))]
        return combined_into(translator, op, totals, place, [array.at(source) for array in arrays])

    # The last axis, which holds an image's channels, is innermost.
    translator.code.kernel(loops([*shape[:-1], *window, *shape[-1:]], body))
    return _results(op, totals)


def _sort(translator: Translator, op: Operation, *operands: Array) -> Sequence[Array]:
    code, shape = translator.code, operands[0].shape
    axis = (op.attributes["dimension"].value if "dimension" in op.attributes else -1) % len(shape)
    arrays, rows = [code.cheap(array) for array in operands], [*shape[:axis], *shape[axis + 1 :]]
    order, spare = code.scratch([*rows, shape[axis]], "int64"), code.scratch([shape[axis]], "int64")

    def body(row: Index) -> str:
        places = [[*row[:axis], f"order[{side}]", *row[axis:]] for side in ("right", "left")]
        (less,) = translator.scalars(op.regions[0], [array.at(place) for array in arrays for place in places])
        start = f"{order.buffer} + {offset([*row, '0'], order.shape)}"
        return _MERGE_SORT.format(order=start, spare=spare.buffer, count=shape[axis], right_is_less=less)

    def source(index: Index) -> Index:
        before, after = index[:axis], index[axis + 1 :]
        return [*before, order.at([*before, *after, index[axis]]), *after]

    code.kernel(loops(rows, body))
    return [array.view(shape, source) for array in arrays]


RULES: dict[str, Rule] = {"reduce": _reduce, "reduce_window": _reduce_window, "sort": _sort}
