"""Resizing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.filters import Taps, as_index, normalized, taps_around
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

#: onnxruntime takes a place this near to the middle of two pixels for a tie.
_TIE = 1e-6
_ROUNDINGS = {
    "round_prefer_floor": lambda x: tf.floor(x) + tf.cast(x - tf.floor(x) - 0.5 > _TIE, x.dtype),
    "round_prefer_ceil": lambda x: tf.floor(x) + tf.cast(x - tf.floor(x) - 0.5 >= -_TIE, x.dtype),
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

    @property
    def may_collapse(self) -> bool:
        """Whether several pixels may become one."""
        grows = self.old == 1 or (self.scale is not None and self.scale >= 1)
        return not grows and (self.new == 1 or not isinstance(self.new, int))

    def ratio(self) -> Any:
        return _real(self.new) / _real(self.old) if self.scale is None else self.scale

    def sources(self, mode: Coordinates) -> tf.Tensor:
        """Where each output lies in the input. In float32 and in onnxruntime's order, since ties matter."""
        old, new, scale = _real(self.old), _real(self.new), self.ratio()
        x = tf.cast(tf.range(sizes.scalar(self.new)), tf.float32)
        if self.old == 1:  # The TFLite converter makes an empty tensor of `x * 0` if its size is unknown.
            return tf.minimum(x, 0)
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

    def taps(plan: _Axis, sources: tf.Tensor, last: tf.Tensor) -> Taps:
        if mode == "nearest":
            return [(_ROUNDINGS[nearest_mode](sources), None)]
        narrowing = _narrowing(plan) if antialias else 1.0
        found = taps_around(sources, cubic_coeff_a if mode == "cubic" else None, narrowing)
        return normalized(found, last if exclude_outside else None) if antialias or exclude_outside else found

    result = x if mode == "nearest" or x.dtype.is_floating else x.cast(tf.float32)
    outside = []
    for axis, plan in plans.items():
        along: list[Dim] = [plan.new, *[1] * (x.rank - axis - 1)]
        with sizes.ahead_of_time(plan.old, plan.new, plan.scale, plan.start, plan.end):
            sources, last = plan.sources(coordinates), _real(plan.old) - 1
            if is_cropped:
                outside.append(Value((sources < 0) | (sources > last)).reshaped(along))
            tables = [
                (Value(as_index(places, last)), None if share is None else Value(share))
                for places, share in taps(plan, sources, last)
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
            lengths = sizes.static(olds, "its input's size")
            ratios = np.divide(sizes.static(news, "`sizes`"), lengths, dtype=np.float32)
            factor = ratios.min() if policy == "not_larger" else ratios.max()
            news, factors = [int(factor * length + 0.5) for length in lengths], [factor] * len(axes)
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
    if mode == "pytorch_half_pixel" and not any(plan.may_collapse for plan in both):
        mode = "half_pixel"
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


def _mixed(x: Value, axis: int, tables: Sequence[tuple[Value, Value | None]], along: list[Dim]) -> Value:
    shape, terms = [*x.shape[:axis], along[0], *x.shape[axis + 1 :]], []
    for places, share in tables:
        term = Value(tf.gather(x.stored, places.tensor(), axis=x.place(axis)), x.order, shape)
        terms.append(elementwise(tf.multiply, term, share.cast(x.dtype).reshaped(along)) if share else term)
    return elementwise(lambda first, *others: sum(others, first), *terms)
