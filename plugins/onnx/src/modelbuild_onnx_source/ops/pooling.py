"""Pooling."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.arithmetic import widened
from modelbuild_onnx_source.ops.indexing import scattered
from modelbuild_onnx_source.ops.padding import padded
from modelbuild_onnx_source.ops.reductions import reduce
from modelbuild_onnx_source.ops.slicing import sliced
from modelbuild_onnx_source.ops.windows import AutoPad, Window, as_image, as_signal, slide, widths, windows
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Unsupported
from modelbuild_onnx_source.translation.table import Site, op
from modelbuild_onnx_source.translation.values import Value, channels_last, constant, elementwise


@op("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return reduce(tf.reduce_mean, x, range(2, x.rank))


@op("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return reduce(tf.reduce_max, x, range(2, x.rank))


@op("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return reduce(
        lambda tensor, *how: tf.reduce_sum(tf.abs(tensor) ** p, *how) ** (1 / p), x, range(2, x.rank)
    )


def _rounded_up(axes: list[Window], ceil_mode: int, auto_pad: AutoPad) -> list[Window]:
    """With the padding that `ceil_mode` implies. No window starts in the padding at the end."""

    def rounded(window: Window) -> Window:
        (declared,) = sizes.static([window.after], "its pads")
        most = dataclasses.replace(window, after=min(declared + window.stride - 1, window.reach - 1))
        needed = (most.count - 1) * window.stride + window.reach - window.length - window.before
        return dataclasses.replace(window, after=max(needed, declared)) if isinstance(needed, int) else most

    return [rounded(window) for window in axes] if ceil_mode and not auto_pad.startswith("SAME") else axes


def _taps(x: Value, axis: int, window: Window) -> list[Value]:
    """For each place in the kernel, the elements that it sees as the window slides over padded input."""
    starts = range(0, window.reach, window.dilation)
    return [sliced(x, {axis: slice(at, at + 1 - window.reach or None, window.stride)}) for at in starts]


def _pooled(x: Value, axes: Sequence[Window], is_max: bool, padding: str = "VALID") -> Value:
    """The greatest or the mean of each window. For VALID, the input has its padding already."""
    if not _has_kernel(x, axes):
        for axis, window in enumerate(axes, 2):
            combine = functools.partial(elementwise, tf.maximum if is_max else tf.add)
            x = functools.reduce(combine, _taps(x, axis, window))
        return x if is_max else x.map(lambda total: total / math.prod(window.kernel for window in axes))
    if len(axes) == 1:
        return as_signal(_pooled(as_image(x), [Window(1, 1), *axes], is_max, padding))
    pool: Callable[..., tf.Tensor] = tf.nn.max_pool2d if is_max else tf.nn.avg_pool2d
    return slide(lambda t: pool(t, [w.kernel for w in axes], [w.stride for w in axes], padding), x)


def _has_kernel(x: Value, axes: Sequence[Window]) -> bool:
    return len(axes) <= 2 and x.dtype.is_floating and all(window.dilation == 1 for window in axes)


@op("MaxPool", limits="its indices need a known image size")
def max_pool(
    x: Value,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    storage_order: int = 0,
    strides: Sequence[int] = (),
    site: Site,
) -> tuple[Value, ...]:
    axes = _rounded_up(windows(x, kernel_shape, strides, dilations, pads, auto_pad), ceil_mode, auto_pad)
    wide = widened(x.in_order(channels_last(x.rank)))
    if _has_kernel(x, axes) and all(window.is_same for window in axes):
        greatest = _pooled(wide, axes, True, "SAME")
    else:
        greatest = _pooled(_padded_below(wide, axes), axes, True)
    indices = [_indices(wide, greatest, axes, storage_order)] if site.used_outputs > 1 else []
    return greatest.cast(x.dtype), *indices


def _padded_below(x: Value, axes: Sequence[Window]) -> Value:
    """Pad with what changes no window's maximum. Infinity is the last choice, as it cannot be quantized."""
    pads = widths(axes)
    if x.made_by("Relu") or x.made_by("Relu6") or set(pads.values()) == {(0, 0)}:
        return padded(x, pads)
    if _has_kernel(x, axes) and all({w.before, w.after} <= {0, min(w.kernel - 1, 1)} for w in axes):
        return Value(tf.pad(x.stored, [pads.get(axis, (0, 0)) for axis in x.order], "SYMMETRIC"), x.order)
    return padded(x, pads, constant(x.dtype.min, x.dtype))


def _indices(x: Value, greatest: Value, axes: Sequence[Window], storage_order: int) -> Value:
    """Where in the flattened input each window's first maximum is."""
    image = sizes.static(x.shape[2:], "the image's size, to give indices,")
    places = np.arange(math.prod(image), dtype=np.int32).reshape(image, order="F" if storage_order else "C")
    with tf.init_scope():
        numbers = padded(Value(places[None, None]), widths(axes), constant(-1, tf.int32))
        numbered = _all_taps(numbers, axes)
    found = constant(0, tf.int32)
    for tap, number in reversed(list(zip(_all_taps(padded(x, widths(axes)), axes), numbered, strict=True))):
        found = elementwise(
            lambda a, b, n, old: tf.where((a == b) & (n >= 0), n, old), tap, greatest, number, found
        )
    planes = Value(tf.range(sizes.scalar(x.shape[0] * x.shape[1])) * math.prod(image))
    return elementwise(tf.add, found, planes.reshaped([*x.shape[:2], *[1] * len(axes)])).cast(tf.int64)


def _all_taps(x: Value, axes: Sequence[Window]) -> list[Value]:
    taps = [x]
    for axis, window in enumerate(axes, 2):
        taps = list(itertools.chain.from_iterable(_taps(tap, axis, window) for tap in taps))
    return taps


@op("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    axes = windows(x, kernel_shape, strides, (), pads, "NOTSET")
    image = [(w.length - 1) * w.stride + w.kernel - w.before - w.after for w in axes]
    shape = output_shape.dims() if output_shape else [*x.shape[:2], *image]
    count = [sizes.product(x.shape)]
    zeros = Value(tf.zeros(sizes.vector([sizes.product(shape)]), x.dtype))
    return scattered(zeros, indices.cast(tf.int32).reshaped(count), x.reshaped(count)).reshaped(shape)


@op("AveragePool")
def average_pool(
    x: Value,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    declared = windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    axes = _rounded_up(declared, ceil_mode, auto_pad)
    counted = widths(declared) if count_include_pad else dict.fromkeys(widths(axes), (0, 0))
    if _has_kernel(x, axes) and set(counted.values()) == {(0, 0)} and all(window.is_same for window in axes):
        return _pooled(x, axes, False, "SAME")
    means = _pooled(padded(x.in_order(channels_last(x.rank)), widths(axes)), axes, False)
    if counted == widths(axes):
        return means
    if count_include_pad and any(window.dilation > 1 for window in axes):
        raise Unsupported("is ambiguous with dilations, `count_include_pad` and `ceil_mode` together")
    # Pooling ones tells what share of each window counts.
    with sizes.ahead_of_time(*x.shape[2:]):
        image = [length + sum(counted[axis]) for axis, length in enumerate(x.shape[2:], 2)]
        ones = Value(tf.ones(sizes.vector([1, *image, 1]), x.dtype), channels_last(x.rank))
        rest = {axis: (a - counted[axis][0], b - counted[axis][1]) for axis, (a, b) in widths(axes).items()}
        gains = _pooled(padded(ones, rest), axes, False).map(lambda share: 1 / share)
    return elementwise(tf.multiply, means, gains)


@op("LpPool")
def lp_pool(
    x: Value,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    p: int = 2,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    axes = _rounded_up(windows(x, kernel_shape, strides, dilations, pads, auto_pad), ceil_mode, auto_pad)
    means = _pooled(padded(x.map(lambda tensor: tf.abs(tensor) ** p), widths(axes)), axes, False)
    return means.map(lambda mean: (mean * math.prod(kernel_shape)) ** (1 / p))
