"""Convolutions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.indexing import scattered
from modelbuild_onnx_source.ops.padding import padded
from modelbuild_onnx_source.ops.sampling import interpolated
from modelbuild_onnx_source.ops.slicing import concat, pieces, sliced
from modelbuild_onnx_source.ops.windows import AutoPad, Window, as_image, as_signal, slide, widths, windows
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit, Unsupported
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, channels_last, elementwise


@op("Conv", limits="1 to 3 dimensions")
def conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    axes = windows(x, _kernel(weights, kernel_shape), strides, dilations, pads, auto_pad)
    return _convolved(x, weights, bias, axes, group)


def _kernel(weights: Value, declared: Sequence[int]) -> list[int]:
    kernel = sizes.static(weights.shape, "the shape of its weights")[2:]
    if declared and list(declared) != kernel:
        raise Misfit(f"has the kernel_shape {list(declared)}, but weights of the shape {list(weights.shape)}")
    if not 1 <= len(kernel) <= 3:
        raise Unsupported(f"is not supported in {len(kernel)} dimensions")
    return kernel


def _convolved(x: Value, weights: Value, bias: Value | None, axes: list[Window], group: int) -> Value:
    if len(axes) == 1:
        row = Window(1, 1, axes[0].stride)
        return as_signal(_convolved(as_image(x), as_image(weights), bias, [row, *axes], group))
    if not isinstance(x.shape[1], int):  # A reshape is the only way to tell a converter.
        shape, order = [x.shape[0], weights.shape[1] * group, *x.shape[2:]], channels_last(x.rank)
        x = Value(tf.reshape(x.tensor(order), sizes.vector([shape[axis] for axis in order])), order, shape)
    if x.shape[1] != weights.shape[1] * group:
        raise Misfit(f"has weights for {weights.shape[1] * group} channels, but the input {list(x.shape)}")
    padding = "SAME" if all(window.is_same for window in axes) else "VALID"
    if padding == "VALID":
        x = padded(x.in_order(channels_last(x.rank)), widths(axes))
    strides, dilations = [window.stride for window in axes], [window.dilation for window in axes]
    if len(axes) == 3:
        result = _volumes(x, _spread(weights, dilations), strides, padding, group)
    elif group > 1 and weights.shape[1] == 1 and _suits_depthwise(axes):
        by_channel = weights.reshaped([group, weights.shape[0] // group, *weights.shape[2:]])
        filters = by_channel.tensor([2, 3, 0, 1])
        result = slide(
            lambda t: tf.nn.depthwise_conv2d(t, filters, [1, *strides, 1], padding, None, dilations), x
        )
    else:
        filters = weights.tensor([2, 3, 1, 0])
        result = slide(lambda t: tf.nn.conv2d(t, filters, strides, padding, dilations=dilations), x)
    return _biased(result, bias)


def _suits_depthwise(axes: list[Window]) -> bool:
    """TensorFlow dilates it by rearranging the image, which TFLite undoes only if it knows the size."""
    height, width = axes
    if height.dilation == width.dilation == 1:
        return height.stride == width.stride
    return height.stride == width.stride == 1 and sizes.is_static([height.length, width.length])


def _volumes(x: Value, weights: Value, strides: list[int], padding: str, group: int) -> Value:
    """No runtime has groups in three dimensions."""

    def convolve(part: Value, filters: Value) -> Value:
        return slide(
            lambda t: tf.nn.conv3d(t, filters.tensor([2, 3, 4, 1, 0]), [1, *strides, 1], padding), part
        )

    with sizes.ahead_of_time(weights.data):
        filters = pieces(weights, [weights.shape[0] // group] * group, 0)
    return concat(*map(convolve, pieces(x, [weights.shape[1]] * group, 1), filters), axis=1)


def _biased(x: Value, bias: Value | None) -> Value:
    if bias is None:
        return x
    order = channels_last(x.rank)
    return Value(tf.nn.bias_add(x.tensor(order), bias.tensor()), order, x.shape)


def _spread(x: Value, factors: Sequence[int]) -> Value:
    """Put zeros between the elements along each axis after the channels."""
    with sizes.ahead_of_time(x.data):
        for axis, factor in enumerate(factors, 2):
            if factor > 1 and x.shape[axis] != 1:
                stored, end = [x.shape[each] for each in x.order], x.place(axis) + 1
                rows = tf.reshape(x.stored, sizes.vector([-1, 1, sizes.product(stored[end:])]))
                spread = tf.pad(rows, [[0, 0], [0, factor - 1], [0, 0]])
                shape = [dim * factor if each == axis else dim for each, dim in enumerate(x.shape)]
                x = Value(tf.reshape(spread, sizes.vector([shape[each] for each in x.order])), x.order, shape)
                x = sliced(x, {axis: slice(1 - factor)})
        return x


@op("ConvTranspose", limits="1 to 3 dimensions")
def conv_transpose(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    declared: AutoPad = "NOTSET" if auto_pad == "NOTSET" else "VALID"
    axes = windows(x, _kernel(weights, kernel_shape), strides, dilations, pads, declared)
    crops = []
    for index, window in enumerate(axes):
        extra = output_padding[index] if output_padding else 0
        before, after = sizes.static([window.before, window.after], "its pads")
        if output_shape or auto_pad.startswith("SAME"):
            total = window.reach + extra - window.stride
            if output_shape:
                (length,) = sizes.static([window.length], "its input's size, to use `output_shape`,")
                total += length * window.stride - output_shape[index - len(axes)]
            else:
                total = max(total, 0)
            before = max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
            after = total - before
        crops.append((before, after - extra))
    return _transposed(x, weights, bias, axes, crops, group)


def _transposed(
    x: Value, weights: Value, bias: Value | None, axes: list[Window], crops: list[tuple[int, int]], group: int
) -> Value:
    """`crops` is what to cut from each end of the full result. A negative one extends it."""
    if len(axes) == 1:
        result = _transposed(
            as_image(x), as_image(weights), bias, [Window(1, 1), *axes], [(0, 0), *crops], group
        )
        return as_signal(result)
    if group > 1 or any(window.dilation > 1 for window in axes):
        return _as_convolution(x, weights, bias, axes, crops, group)
    overlaps = [window.kernel - window.stride for window in axes]
    is_same = all(
        over >= 0 and crop == (over // 2, over - over // 2)
        for over, crop in zip(overlaps, crops, strict=True)
    )
    if not is_same and any(after < 0 for _, after in crops):
        return _as_convolution(x, weights, bias, axes, crops, group)
    lengths = [w.length * w.stride + (0 if is_same else w.kernel - w.stride) for w in axes]
    shape = [x.shape[0], weights.shape[1], *lengths]
    order, function = (
        channels_last(x.rank),
        tf.nn.conv2d_transpose if len(axes) == 2 else tf.nn.conv3d_transpose,
    )
    tensor = function(
        x.tensor(order),
        weights.tensor([*range(2, x.rank), 1, 0]),
        sizes.vector([shape[axis] for axis in order]),
        [window.stride for window in axes],
        "SAME" if is_same else "VALID",
    )
    result = _biased(Value(tensor, order, shape), bias)
    return result if is_same else _cropped(result, crops)


def _cropped(x: Value, crops: Sequence[tuple[int, int]]) -> Value:
    return sliced(x, {axis: slice(before, -after or None) for axis, (before, after) in enumerate(crops, 2)})


def _as_convolution(
    x: Value, weights: Value, bias: Value | None, axes: list[Window], crops: list[tuple[int, int]], group: int
) -> Value:
    """An ordinary convolution of the input with zeros between its elements, by the mirrored kernel."""
    inputs, outputs, *kernel = weights.shape
    with sizes.ahead_of_time(weights.data):
        grouped = weights.reshaped([group, inputs // group, outputs, *kernel])
        swapped = grouped.transposed([0, 2, 1, *range(3, grouped.rank)])
        filters = swapped.reshaped([group * outputs, inputs // group, *kernel])
        filters = Value(tf.reverse(filters.tensor(), list(range(2, filters.rank))))
    margins = [
        (w.reach - 1 - before, w.reach - 1 - after) for w, (before, after) in zip(axes, crops, strict=True)
    ]
    x = _spread(x.in_order(channels_last(x.rank)), [window.stride for window in axes])
    full = [
        Window(length, window.kernel, 1, window.dilation, max(before, 0), max(after, 0))
        for length, window, (before, after) in zip(x.shape[2:], axes, margins, strict=True)
    ]
    result = _convolved(x, filters, bias, full, group)
    return _cropped(result, [(max(-before, 0), max(-after, 0)) for before, after in margins])


@op("DeformConv", limits="a known image size")
def deform_conv(
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    offset_group: int = 1,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    """Read the input where each place of the kernel has moved to, then convolve along those places."""
    kernel = _kernel(weights, kernel_shape)
    axes, taps = windows(x, kernel, strides, dilations, pads, "NOTSET"), math.prod(kernel)
    image = sizes.static(offsets.shape[2:], "the image's size")
    batch, channels, pixels = x.shape[0] * offset_group, x.shape[1] // offset_group, math.prod(image)
    moves = tf.unstack(offsets.reshaped([batch, taps, len(axes), pixels]).tensor(), axis=2)
    places = []
    for window, tap, pixel, move in zip(axes, np.indices(kernel), np.indices(image), moves, strict=True):
        rest = tap.reshape(-1, 1) * window.dilation + pixel.ravel() * window.stride - window.before
        places.append(tf.reshape(move + rest, [-1, taps * pixels]))
    read = interpolated(x.reshaped([batch, channels, *x.shape[2:]]), places)
    if mask is not None:
        read = elementwise(tf.multiply, read, mask.reshaped([batch, 1, taps * pixels]))
    filters = weights.reshaped([*weights.shape[:2], taps, 1])
    result = conv(read.reshaped([*x.shape[:2], taps, pixels]), filters, bias, group=group)
    return result.reshaped([*result.shape[:2], *image])


@op("Col2Im")
def col2im(
    x: Value,
    image_shape: Sequence[int],
    block_shape: Sequence[int],
    *,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    blank = Value(np.broadcast_to(np.float32(0), [1, 1, *image_shape]))
    axes = windows(blank, block_shape, strides, dilations, pads, "NOTSET")
    pixels = math.prod(image_shape)
    # Each element's place in the image, with one more place for those that fall in the padding.
    numbers = np.arange(pixels, dtype=np.int32).reshape(image_shape)
    numbers = np.pad(numbers, list(widths(axes).values()), constant_values=pixels)  # type: ignore[arg-type]
    places = [
        numbers[tuple(slice(k * w.dilation, k * w.dilation + (w.count - 1) * w.stride + 1, w.stride)
                      for k, w in zip(offsets, axes, strict=True))].ravel()
        for offsets in itertools.product(*map(range, block_shape))
    ]  # fmt: skip
    rows = Value(np.concatenate(places))
    planes: list[Dim] = [x.shape[0], x.shape[1] // len(places)]
    updates = x.reshaped([sizes.product(planes), *rows.shape]).transposed([1, 0])
    zeros = Value(tf.zeros(sizes.vector([pixels + 1, updates.shape[1]]), x.dtype))
    sums = sliced(scattered(zeros, rows, updates, "add"), {0: slice(pixels)})
    return sums.transposed([1, 0]).reshaped([*planes, *image_shape])
