"""Padding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from modelbuild_onnx_source.ops.slicing import sliced
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value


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
