"""Ops that read or write at indices that are data. None reaches outside its array, whatever the data."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from modelbuild_xla.c_library.arrays import Array, Index, loops
from modelbuild_xla.c_library.ops.layout import sliced, stepped
from modelbuild_xla.c_library.ops.reductions import combined_into
from modelbuild_xla.c_library.translator import Rule, Translator, shape_of
from modelbuild_xla.jaxlib_api import Operation, stablehlo


@dataclass(frozen=True)
class _Windows:
    """How an element of a gather's result, or of a scatter's updates, is found in the operand."""

    indices: Array
    #: The axis of `indices` along which one window's start lies, and the operand's axes that it is for.
    vector_axis: int
    started_axes: list[int]
    #: The element's axes that run within a window. Its others choose the window.
    window_axes: list[int]
    #: The operand's axes that a window does not run along, and those that go in step with axes of `indices`.
    collapsed_axes: list[int]
    batch_axes: dict[int, int]

    def spanned_axes(self, rank: int) -> list[int]:
        return [axis for axis in range(rank) if axis not in (*self.collapsed_axes, *self.batch_axes)]

    def locate(self, index: Index, rank: int) -> tuple[list[str], list[str]]:
        """The window's start in the operand, and the element's place within the window."""
        window = [each for axis, each in enumerate(index) if axis not in self.window_axes]
        has_vectors = self.vector_axis < len(self.indices.shape)

        def in_indices(component: int) -> Index:
            return [*window[: self.vector_axis], *[str(component)] * has_vectors, *window[self.vector_axis :]]

        starts, within = ["0"] * rank, ["0"] * rank
        for component, axis in enumerate(self.started_axes):
            starts[axis] = f"(int64_t){self.indices.at(in_indices(component))}"
        for axis, of_indices in self.batch_axes.items():
            starts[axis] = in_indices(0)[of_indices]
        for axis, own in zip(self.spanned_axes(rank), self.window_axes, strict=True):
            within[axis] = index[own]
        return starts, within


def _clamped(starts: Index, shape: Sequence[int], window: Sequence[int]) -> Index:
    return [
        start if start == "0" else f"clamp_index({start}, {size - length})"
        for start, size, length in zip(starts, shape, window, strict=True)
    ]


def _writable(translator: Translator, op: Operation, position: int, array: Array) -> Array:
    """A loop that fills a list would otherwise copy all of it at each turn."""
    value = op.operands[position]
    in_place = value in translator.overwritable and value.owner.owner == op.parent
    return array if in_place else translator.code.copy(array)


def _dynamic_slice(translator: Translator, op: Operation, array: Array, *starts: Array) -> Array:
    shape, scalars = shape_of(op.result), [translator.code.cheap(each).at(()) for each in starts]
    return sliced(array, _clamped(scalars, array.shape, shape), shape)


def _dynamic_update(
    translator: Translator, op: Operation, array: Array, update: Array, *starts: Array
) -> Array:
    corner = _clamped([translator.code.cheap(each).at(()) for each in starts], array.shape, update.shape)
    result = _writable(translator, op, 0, array)
    translator.code.write(result, update, lambda index: stepped(index, corner, [1] * len(corner)))
    return result


def _gather(translator: Translator, op: Operation, array: Array, indices: Array) -> Array:
    numbers = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    windows = _Windows(
        translator.code.cheap(indices),
        numbers.index_vector_dim,
        numbers.start_index_map,
        numbers.offset_dims,
        numbers.collapsed_slice_dims,
        dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)),
    )
    rank, sizes = len(array.shape), [max(1, size) for size in op.attributes["slice_sizes"]]

    def source(index: Index) -> Index:
        starts, within = windows.locate(index, rank)
        return stepped(within, _clamped(starts, array.shape, sizes), [1] * rank)

    return dataclasses.replace(translator.code.cheap(array).view(shape_of(op.result), source), work=1)


def _scatter(translator: Translator, op: Operation, *operands: Array) -> Sequence[Array]:
    """A window that does not lie wholly inside the operand is skipped, as in XLA."""
    count, numbers = (
        len(op.results),
        stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"]),
    )
    results = [_writable(translator, op, at, array) for at, array in enumerate(operands[:count])]
    shape, updates = results[0].shape, operands[count + 1 :]
    windows = _Windows(
        translator.code.cheap(operands[count]),
        numbers.index_vector_dim,
        numbers.scattered_dims_to_operand_dims,
        numbers.update_window_dims,
        numbers.inserted_window_dims,
        dict(zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True)),
    )
    spans = zip(windows.spanned_axes(len(shape)), windows.window_axes, strict=True)
    lengths = {axis: updates[0].shape[own] for axis, own in spans}

    def body(index: Index) -> str:
        starts, within = windows.locate(index, len(shape))
        fits = (f"(uint64_t){starts[a]} < {shape[a] - lengths.get(a, 1) + 1}" for a in windows.started_axes)
        place, elements = stepped(within, starts, [1] * len(shape)), [each.at(index) for each in updates]
        return (
            f"if ({' && '.join(fits) or 1}) {{ {combined_into(translator, op, results, place, elements)} }}"
        )

    translator.code.kernel(loops(updates[0].shape, body))
    return results


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
    "scatter": _scatter,
}
