"""Sequences and optionals.

They exist only during translation, as lists and as None, so they cannot be ports.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_onnx_source.ops.shapes import squeeze, unsqueeze
from modelbuild_onnx_source.ops.slicing import concat, pieces
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit
from modelbuild_onnx_source.translation.table import Body, op
from modelbuild_onnx_source.translation.values import Value, constant


@op("SequenceEmpty")
def sequence_empty(*, dtype: tf.DType = tf.float32) -> list[Value]:
    return []


@op("SequenceConstruct")
def sequence_construct(*items: Value) -> list[Value]:
    return list(items)


@op("SequenceLength")
def sequence_length(items: list[Value]) -> Value:
    return constant(len(items), tf.int64)


def _place(position: int, items: list[Value]) -> int:
    if not -len(items) <= position < len(items):
        raise Misfit(f"has no place {position} in a sequence of {len(items)}")
    return position % len(items)


@op("SequenceAt")
def sequence_at(items: list[Value], position: int) -> Value:
    return items[_place(position, items)]


@op("SequenceInsert")
def sequence_insert(items: list[Value], item: Value, position: int | None = None) -> list[Value]:
    place = len(items) if position is None else position
    return [*items[:place], item, *items[place:]]


@op("SequenceErase")
def sequence_erase(items: list[Value], position: int = -1) -> list[Value]:
    place = _place(position, items)
    return items[:place] + items[place + 1 :]


@op("SequenceMap")
def sequence_map(items: list[Value], *others: Any, body: Body) -> tuple[list[Value], ...]:
    columns = [other if isinstance(other, list) else [other] * len(items) for other in others]
    return tuple(map(list, zip(*map(body, items, *columns), strict=True)))


@op("SplitToSequence", limits="into a known number of parts")
def split_to_sequence(
    x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Value]:
    if split is not None and split.rank == 1:
        return pieces(x, split.dims(), axis)
    length, each = sizes.static(
        [x.shape[x.axis(axis)], *(split.dims() if split else [1])], "the parts' lengths"
    )
    parts = pieces(x, [min(each, length - start) for start in range(0, length, each)], axis)
    return parts if split or keepdims else [squeeze(part, [axis]) for part in parts]


@op("ConcatFromSequence")
def concat_from_sequence(items: list[Value], *, axis: int, new_axis: int = 0) -> Value:
    return concat(*(unsqueeze(item, [axis]) if new_axis else item for item in items), axis=axis)


@op("Optional")
def optional(item: Any = None, *, type: Any = None) -> Any:
    return item


@op("OptionalHasElement")
def optional_has_element(item: Any = None) -> Value:
    return constant(item is not None, tf.bool)


@op("OptionalGetElement")
def optional_get_element(item: Any) -> Any:
    return item
