"""The sliding window that convolutions and pools have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.values import Value, channels_last

AutoPad = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    length: Dim
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> Dim:
        return (self.length + self.before + self.after - self.reach) // self.stride + 1

    @property
    def is_same(self) -> bool:
        """Whether TensorFlow's SAME padding gives the same windows, so that no op has to pad."""
        if not isinstance(self.length, int) and self.stride > 1:
            return False
        same = self.padded("SAME_UPPER")
        if isinstance(self.length, int):
            return (self.before, self.count) == (same.before, same.count)
        return (self.before, self.after) == (same.before, same.after)

    def padded(self, auto_pad: AutoPad) -> Self:
        """With the padding that gives one window for each stride."""
        total: Dim
        if self.stride == 1:
            total = self.reach - 1
        elif isinstance(self.length, int):
            total = max(self.reach - 1 - (self.length - 1) % self.stride, 0)
        else:
            total = sizes.derived(
                lambda n: tf.maximum(self.reach - 1 - (n - 1) % self.stride, 0), self.length
            )
        less = total // 2
        more = (total + 1) // 2
        before, after = (less, more) if auto_pad == "SAME_UPPER" else (more, less)
        return type(self)(self.length, self.kernel, self.stride, self.dilation, before, after)


def windows(
    x: Value,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: AutoPad,
) -> list[Window]:
    rank = x.rank - 2
    if len(kernel) != rank:
        raise Misfit(f"has a kernel of {len(kernel)} dimensions for the input {list(x.shape)}")
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
    columns = x.shape[2:], kernel, strides or [1] * rank, dilations or [1] * rank, pads[:rank], pads[rank:]
    found = [Window(*row) for row in zip(*columns, strict=True)]
    return [window.padded(auto_pad) for window in found] if auto_pad.startswith("SAME") else found


def widths(axes: Sequence[Window]) -> dict[int, tuple[Dim, Dim]]:
    return {axis: (window.before, window.after) for axis, window in enumerate(axes, 2)}


def as_image(x: Value) -> Value:
    """A signal as an image of one row."""
    return x.reshaped([*x.shape[:2], 1, x.shape[2]])


def as_signal(x: Value) -> Value:
    return x.reshaped([*x.shape[:2], x.shape[3]])


def slide(function: Callable[[tf.Tensor], tf.Tensor], x: Value) -> Value:
    """Apply a function of a channels-last tensor, which keeps the batch."""
    order = channels_last(x.rank)
    result = Value(function(x.tensor(order)), order)
    result.learn([x.shape[0], *[None] * (x.rank - 1)])
    return result
