"""Resizing and sampling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit, NotConstant
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, channels_last, constant, elementwise

Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
]  # fmt: skip
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

#: Whole places along one axis, each with its share of the result.
Taps = list[tuple[tf.Tensor, Any]]

_ROUNDINGS = {
    "round_prefer_floor": lambda x: tf.math.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: tf.floor(x + 0.5),
    "floor": tf.floor,
    "ceil": tf.math.ceil,
}


@dataclass(frozen=True)
class _Axis:
    """How one axis is resized. Numbers may be float32 tensors."""

    old: Dim
    new: Dim
    #: As the node gives it. With fractional scales, this is not new / old.
    scale: Any
    start: Any = 0.0
    end: Any = 1.0

    @property
    def is_exact(self) -> bool:
        """Whether the scale is sure to be the ratio of the sizes."""
        if self.scale is None:
            return True
        if tf.is_tensor(self.scale):
            return False
        return bool(
            self.scale == int(self.scale) or (isinstance(self.old, int) and self.old * self.scale == self.new)
        )

    def ratio(self) -> Any:
        return _real(self.new) / _real(self.old) if self.scale is None else self.scale

    def sources(self, mode: Coordinates) -> tf.Tensor:
        """Where each output lies in the input. In float32 and in onnxruntime's order, since ties matter."""
        x, old, new, scale = (
            tf.cast(tf.range(sizes.scalar(self.new)), tf.float32),
            _real(self.old),
            _real(self.new),
            self.ratio(),
        )
        if mode == "asymmetric":
            return x / scale
        if mode == "tf_half_pixel_for_nn":
            return (x + 0.5) / scale
        if mode == "align_corners":
            return x * (old - 1) / tf.maximum(new - 1, 1)
        if mode == "tf_crop_and_resize":
            spread = self.start * (old - 1) + x * (self.end - self.start) * (old - 1) / tf.maximum(new - 1, 1)
            return tf.where(new > 1, spread, 0.5 * (self.start + self.end) * (old - 1))
        if mode == "half_pixel_symmetric":
            return old / 2 * (1 - new / (scale * old)) + (x + 0.5) / scale - 0.5
        centred = (x + 0.5) / scale - 0.5
        return tf.where(new > 1, centred, 0.0) if mode == "pytorch_half_pixel" else centred


def _real(dim: Dim) -> tf.Tensor:
    return tf.cast(sizes.scalar(dim), tf.float32)


@op("Resize", since=11)
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    new_sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Value:
    coordinates, chosen = coordinate_transformation_mode, [x.axis(axis) for axis in axes or range(x.rank)]
    is_cropped = coordinates == "tf_crop_and_resize"
    plans = _plan(x, chosen, roi if is_cropped else None, scales, new_sizes, keep_aspect_ratio_policy)
    if mode == "linear" and not antialias and (result := _bilinear(x, plans, coordinates)):
        return result
    if mode == "nearest" and (result := _repeated(x, plans, coordinates, nearest_mode)):
        return result
    result, outside = x if mode == "nearest" or x.dtype.is_floating else x.cast(tf.float32), []
    for axis, plan in plans.items():
        along: list[Dim] = [plan.new, *[1] * (x.rank - axis - 1)]
        with sizes.ahead_of_time(plan.old, plan.new, plan.scale, plan.start, plan.end):
            sources, last = plan.sources(coordinates), _real(plan.old) - 1
            if is_cropped:
                outside.append(Value((sources < 0) | (sources > last)).reshaped(along))
            if mode == "nearest":
                taps = [(_ROUNDINGS[nearest_mode](sources), None)]
            else:
                narrowing = _narrowing(plan) if antialias else 1.0
                taps = _taps(sources, cubic_coeff_a if mode == "cubic" else None, narrowing)
                taps = (
                    _normalized(taps, last if exclude_outside else None)
                    if antialias or exclude_outside
                    else taps
                )
            tables = [
                (Value(_index(places, last)), None if share is None else Value(share))
                for places, share in taps
            ]
        result = _mixed(result, axis, tables, along)
    for mask in outside:
        result = elementwise(tf.where, mask, constant(extrapolation_value, result.dtype), result)
    return result.cast(x.dtype)


@op("Resize", "Upsample")
def upsample(x: Value, scales: Value, *, mode: Literal["nearest", "linear"] = "nearest") -> Value:
    shrinks = scales.is_constant and (scales.data < 1).any()
    rounding: Rounding = "ceil" if shrinks else "floor"
    return resize(
        x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=rounding
    )


def _plan(
    x: Value, axes: list[int], roi: Value | None, scales: Value | None, wanted: Value | None, policy: str
) -> dict[int, _Axis]:
    """The axes that change."""
    olds = [x.shape[axis] for axis in axes]
    factors: list[Any]
    if wanted is not None and wanted.shape != (0,):
        news, factors = wanted.dims(), [None] * len(axes)
        if policy != "stretch":
            pairs = zip(sizes.static(news, "`sizes`"), sizes.static(olds, "its input's size"), strict=True)
            factor = (min if policy == "not_larger" else max)(np.float32(new / old) for new, old in pairs)
            news, factors = [int(factor * old + 0.5) for old in olds], [factor] * len(axes)  # type: ignore[operator]
    elif scales is not None:
        factors = _numbers(scales)
        news = [_scaled(old, factor) for old, factor in zip(olds, factors, strict=True)]
    else:
        raise Misfit("has neither scales nor sizes")
    ends = _numbers(roi) if roi else [0.0] * len(axes) + [1.0] * len(axes)
    plans = map(_Axis, olds, news, factors, ends[: len(axes)], ends[len(axes) :])
    return {axis: plan for axis, plan in zip(axes, plans, strict=True) if not _is_idle(plan)}


def _numbers(vector: Value) -> list[Any]:
    vector = vector.cast(tf.float32)
    return list(vector.data if vector.is_constant else tf.unstack(vector.tensor()))


def _scaled(length: Dim, factor: Any) -> Dim:
    if not tf.is_tensor(factor) and (isinstance(length, int) or factor == int(factor)):
        return int(factor * length) if isinstance(length, int) else length * int(factor)
    return sizes.unknown(lambda: tf.cast(_real(length) * factor, tf.int32))


def _is_idle(plan: _Axis) -> bool:
    if any(map(tf.is_tensor, (plan.scale, plan.start, plan.end))):
        return False
    # onnxruntime too leaves an axis alone if its size stays, whatever the scale.
    return plan.old == plan.new and (plan.start, plan.end) == (0, 1)


def _as_images(x: Value, plans: dict[int, _Axis]) -> list[_Axis] | None:
    """The height's and the width's plans, if TensorFlow's own ops can follow them."""
    if x.rank != 4 or x.dtype != tf.float32 or not plans or not plans.keys() <= {2, 3}:
        return None
    both = [plans.get(axis, _Axis(x.shape[axis], x.shape[axis], None)) for axis in (2, 3)]
    return both if all(plan.is_exact for plan in both) else None


def _resized(function: Any, x: Value, plans: list[_Axis], **options: bool) -> Value:
    size = [plan.new for plan in plans]
    images = function(images=x.tensor(channels_last(4)), size=sizes.vector(size), **options)
    return Value(images, channels_last(4), [*x.shape[:2], *size])


def _bilinear(x: Value, plans: dict[int, _Axis], mode: Coordinates) -> Value | None:
    if not (both := _as_images(x, plans)):
        return None
    if mode == "pytorch_half_pixel" and all(
        plan.old == 1 or plan.scale or (isinstance(plan.new, int) and plan.new > 1) for plan in both
    ):
        mode = "half_pixel" if all(plan.new != 1 or plan.old == 1 for plan in both) else mode
    if mode not in ("half_pixel", "align_corners", "asymmetric"):
        return None
    options = {"half_pixel_centers": mode == "half_pixel", "align_corners": mode == "align_corners"}
    return _resized(tf.raw_ops.ResizeBilinear, x, both, **options)


def _repeated(x: Value, plans: dict[int, _Axis], mode: Coordinates, rounding: Rounding) -> Value | None:
    """Nearest neighbours that repeat each pixel a whole number of times. Others differ between runtimes."""
    is_centred = mode.endswith("half_pixel") and rounding.startswith("round")
    if not (both := _as_images(x, plans)) or not (is_centred or (mode, rounding) == ("asymmetric", "floor")):
        return None
    factors = [sizes.exact_quotient(plan.new, plan.old) for plan in both]
    if not all(isinstance(factor, int) for factor in factors):
        return None
    # Centres keep clear of the edges between pixels, where 1 / factor would round either way.
    is_rounded = any(isinstance(factor, int) and factor.bit_count() > 1 for factor in factors)
    return _resized(tf.raw_ops.ResizeNearestNeighbor, x, both, half_pixel_centers=is_rounded)


def _narrowing(plan: _Axis) -> float:
    """Antialiasing widens the filter by as much as the axis shrinks."""
    if not tf.executing_eagerly():
        raise NotConstant("needs its sizes and scales to be constant for `antialias`")
    return min(float(plan.ratio()), 1.0)


def _taps(sources: tf.Tensor, cubic: float | None, narrowing: float = 1.0) -> Taps:
    """The whole places around each source, and their shares. `cubic` is that filter's coefficient."""
    radius, base = math.ceil((1 if cubic is None else 2) / narrowing), tf.floor(sources)
    taps = []
    for offset in range(1 - radius, radius + 1):
        d = tf.abs(base + offset - sources) * narrowing
        if cubic is None:
            share = tf.maximum(1 - d, 0)
        else:
            near, far = ((cubic + 2) * d - (cubic + 3)) * d * d + 1, ((d - 5) * d + 8) * d * cubic - 4 * cubic
            share = tf.where(d <= 1, near, tf.where(d < 2, far, tf.zeros([], d.dtype)))
        taps.append((base + offset, share))
    return taps


def _inside(places: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    return tf.cast((places >= 0) & (places <= last), places.dtype)


def _normalized(taps: Taps, last: tf.Tensor | None) -> Taps:
    """Make the shares add up to 1. With `last`, places outside the input get none."""
    shares = [share if last is None else share * _inside(places, last) for places, share in taps]
    total = tf.add_n(shares)
    return [(places, share / total) for (places, _), share in zip(taps, shares, strict=True)]


def _index(places: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.minimum(tf.maximum(places, 0), last), tf.int32)


def _mixed(x: Value, axis: int, tables: Sequence[tuple[Value, Value | None]], along: list[Dim]) -> Value:
    shape, terms = [*x.shape[:axis], along[0], *x.shape[axis + 1 :]], []
    for places, share in tables:
        term = Value(tf.gather(x.stored, places.tensor(), axis=x.place(axis)), x.order, shape)
        terms.append(elementwise(tf.multiply, term, share.cast(x.dtype).reshaped(along)) if share else term)
    return elementwise(lambda first, *others: sum(others, first), *terms)


@op("GridSample")
def grid_sample(
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Value:
    points = grid.cast(x.dtype).reshaped([x.shape[0], sizes.product(grid.shape[1:-1]), x.rank - 2])
    per_axis = []
    for length, position in zip(x.shape[2:], tf.unstack(points.tensor(), axis=-1)[::-1], strict=True):
        last, margin = tf.cast(sizes.scalar(length - 1), x.dtype), 0.0 if align_corners else 0.5
        sources = (position + 1) / 2 * last if align_corners else ((position + 1) * (last + 1) - 1) / 2
        if mode == "nearest":
            taps = [
                (
                    tf.round(_reflected(sources, last, margin) if padding_mode == "reflection" else sources),
                    1.0,
                )
            ]
        else:
            taps = _taps(sources, -0.75 if "cubic" in mode else None)
        if padding_mode == "reflection":
            taps = [(_reflected(places, last, margin), share) for places, share in taps]
        per_axis.append(taps)
    return _sampled(x, per_axis, padding_mode == "zeros").reshaped([*x.shape[:2], *grid.shape[1:-1]])


def interpolated(x: Value, places: Sequence[tf.Tensor]) -> Value:
    """Read images at fractional places, each [batch, points], with zeros around them."""
    return _sampled(x, [_taps(each, None) for each in places], is_zero_outside=True)


def _sampled(x: Value, per_axis: Sequence[Taps], is_zero_outside: bool) -> Value:
    """[batch, channels, points]. Each tap is [batch, points]."""
    batch, channels, *image = x.shape
    steps = []
    for axis, taps in enumerate(per_axis):
        last, stride = tf.cast(sizes.scalar(image[axis] - 1), x.dtype), sizes.product(image[axis + 1 :])
        shares = [share * _inside(places, last) if is_zero_outside else share for places, share in taps]
        rows = [_index(places, last) * sizes.scalar(stride) for places, _ in taps]
        steps.append(list(zip(rows, shares, strict=True)))
    pixels = tf.reshape(x.tensor(channels_last(x.rank)), sizes.vector([-1, channels]))
    starts = tf.expand_dims(tf.range(sizes.scalar(batch)) * sizes.scalar(sizes.product(image)), 1)
    terms = []
    for corner in itertools.product(*steps):
        share = tf.convert_to_tensor(math.prod(share for _, share in corner), x.dtype)
        terms.append(tf.gather(pixels, sum((rows for rows, _ in corner), starts)) * tf.expand_dims(share, -1))
    result = Value(sum(terms[1:], terms[0]), channels_last(3))
    result.learn([batch, channels, None])
    return result


def _reflected(places: tf.Tensor, last: tf.Tensor, margin: float) -> tf.Tensor:
    span = tf.maximum(last + 2 * margin, 1)
    return span - tf.abs(tf.abs(places + margin) % (2 * span) - span) - margin
