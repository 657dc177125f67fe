"""Rounds the weights of a graph that goes on computing in float32, whatever its format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import Context
from modelbuild_quant import rounding
from modelbuild_quant.outcome import BEYOND_FLOAT16, TOO_SMALL, Coverage, FloatLayer, report
from modelbuild_quant.patterns import Layer, chosen_modes
from modelbuild_quant.scheme import Scheme

_MIN_ELEMENTS = 128


@dataclass(frozen=True)
class Weight:
    """A float32 constant."""

    #: The name and the type of the op that computes with it, which `skip` and `layers` match.
    layer: str
    op: str
    values: NDArray[np.float32]
    #: The axis of the op's output channels. None if it is no layer's weight, and so can only be float16.
    channel_axis: int | None
    #: Other names that match it.
    origins: tuple[str, ...] = ()


@dataclass(frozen=True)
class Narrow:
    """What to store in a weight's place: its values are `float32(stored) * scales`."""

    stored: NDArray[Any]
    #: Of the same rank; None for float16.
    scales: NDArray[np.float32] | None


def narrow_weights(context: Context, scheme: Scheme, weights: Sequence[Weight]) -> list[Narrow | None]:
    """Each weight's narrow form, or None if it stays float32. Records the report and writes `layers.json`."""
    chosen = chosen_modes(scheme, [Layer(each.layer, each.op, each.origins) for each in weights])
    results = [_narrowed(each, chosen.get(each.layer, scheme.mode), scheme) for each in weights]
    counts: Counter[str] = Counter()
    losses: dict[str, float] = {}
    float_layers = []
    for weight, narrow in zip(weights, results, strict=True):
        name, values = weight.layer, weight.values
        counts[narrow.stored.dtype.name if narrow else "float32"] += values.size
        if narrow:
            real = narrow.stored if narrow.scales is None else narrow.stored * narrow.scales
            losses[name] = max(rounding.relative_error(values, real), losses.get(name, 0))
        elif values.ndim > 1:
            is_unfit = scheme.mode == "float16" and rounding.to_float16(values) is None
            reason = "chosen" if name in chosen else BEYOND_FLOAT16 if is_unfit else TOO_SMALL
            float_layers.append(FloatLayer(name, weight.op, reason))
    ops = len(losses) + len(float_layers)
    coverage = Coverage(dict(sorted(counts.items())), len(losses), ops, tuple(float_layers))
    report(context, scheme.label, coverage, losses, {})
    return results


def _narrowed(weight: Weight, mode: str, scheme: Scheme) -> Narrow | None:
    values, least = weight.values, _MIN_ELEMENTS if scheme.min_elements is None else scheme.min_elements
    # A constant that repeats one value is stored as that value, which is smaller still.
    if mode == "none" or values.size < max(least, 1) or values.min() == values.max():
        return None
    if mode == "float16":
        halves = rounding.to_float16(values)
        return None if halves is None else Narrow(halves, None)
    if weight.channel_axis is None or values.ndim < 2 or not np.isfinite(values).all():
        return None
    axis = weight.channel_axis % values.ndim
    # With only a few weights to a channel, the scales would take back what is saved.
    per_channel = scheme.per_channel and values.size >= 8 * values.shape[axis]
    rounded = rounding.to_integers(values, 8, axis if per_channel else None)
    return Narrow(rounded.values, rounded.scales)
