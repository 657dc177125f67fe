"""Follows the ops that work on shapes, element by element.

An exporter writes `x.view(x.size(0), 12, 64)` as Shape, Gather, Unsqueeze and Concat. With an unknown
batch those cannot be computed ahead of time, yet the 12 and the 64 must reach the Reshape as numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.values import Value

#: Sizes are computed in int32, so larger numbers are left to the ordinary ops.
_LARGEST_OPERAND = 2**20

#: Ops that only move elements, and the inputs that they take those from.
_MOVES = {
    **dict.fromkeys(("Expand", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze"), slice(0, 1)),
    "Concat": slice(None),
    "Where": slice(1, 3),
}


class _Undecided(Exception):
    pass


def _nonnegative(*dims: Dim) -> None:
    if any(map(sizes.may_be_negative, dims)):
        raise _Undecided


def _absolute(dim: Dim) -> Dim:
    if isinstance(dim, int):
        return abs(dim)
    _nonnegative(dim)
    return dim


def _divide(whole: Dim, part: Dim) -> Dim:
    _nonnegative(whole, part)
    return sizes.quotient(whole, part)


def _equal(first: Dim, second: Dim) -> bool:
    if first == second or sizes.is_static((first, second)):
        return first == second
    for size, number in ((first, second), (second, first)):
        if isinstance(number, int) and number < 0 and not sizes.may_be_negative(size):
            return False
    raise _Undecided


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Abs": _absolute,
    "Add": lambda a, b: a + b,
    "Div": _divide,
    "Equal": _equal,
    "Mul": lambda a, b: a * b,
    "Sub": lambda a, b: a - b,
}


def follow(
    name: str, inputs: Sequence[Any], run: Callable[[Sequence[Any]], tuple[Any, ...]]
) -> tuple[Value, ...] | None:
    """A node's outputs, or None if it is no such op. `run` applies the node to other inputs."""
    given = [value for value in inputs if value is not None]
    if not all(isinstance(value, Value) and not value.is_tensor for value in given):
        return None
    if name in _MOVES:
        return _move(inputs, range(len(inputs))[_MOVES[name]], run)
    if name not in _ARITHMETIC:
        return None
    operands = [value.data.astype(object) for value in given]
    if any(isinstance(dim, int) and abs(dim) > _LARGEST_OPERAND for array in operands for dim in array.flat):
        return None
    try:
        result = np.frompyfunc(_ARITHMETIC[name], len(operands), 1)(*operands)
    except _Undecided:
        return None
    return (Value.of_dims(result, "bool" if name == "Equal" else given[0].type_name),)


def _move(
    inputs: Sequence[Any], moved: range, run: Callable[[Sequence[Any]], tuple[Any, ...]]
) -> tuple[Value, ...] | None:
    """Number the elements, let the op move the numbers, and put the elements in their places."""
    elements: list[Dim] = []
    numbered = list(inputs)
    for index in moved:
        array = inputs[index].data
        numbered[index] = Value(len(elements) + np.arange(array.size, dtype=np.int64).reshape(array.shape))
        elements += array.ravel().tolist()
    if not all(value is None or value.is_constant for value in numbered):
        return None
    table, type_name = np.array(elements, object), inputs[moved[0]].type_name
    return tuple(Value.of_dims(table[result.data], type_name) for result in run(numbered))
