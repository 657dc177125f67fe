"""The default verdict on a quantized artifact: no channel that carries a signal may turn constant."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.verdict.difference import Channels, Difference
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.wording import channels_text

_INT8_STEPS = 255
#: A channel that moves by this many steps or fewer can round to one value in a sound model.
_FEW_STEPS = 8
_MANY_STEPS = 32
#: A channel is drowned if it is this many times smaller than another that shares its scale.
_DROWNING_RATIO = 32
#: With fewer values than this, a channel can be narrow by chance.
_FEWEST_VALUES = 8
#: A channel this far below its output's magnitude, and below 1, is rounding noise.
_NEGLIGIBLE = 1e-4


def collapse(difference: Difference) -> Failure | None:
    channels = difference.channels
    if channels is None:
        return None
    stuck = (channels.artifact_spread == 0) & (channels.source_spread > 0)
    failing = np.flatnonzero(stuck & _carries_signal(difference, channels))
    if not failing.size:
        return None
    worst = failing[np.argmax(channels.source_spread[failing])]
    return Failure(
        "collapse",
        f"{difference.title} has collapsed in {channels_text(failing, len(stuck))}: "
        f"channel {worst} is always {channels.artifact_high[worst]:.3g}, where the source's goes from "
        f"{0 - channels.source_negated_low[worst]:.3g} to {channels.source_high[worst]:.3g}",
    )


def _carries_signal(difference: Difference, channels: Channels) -> NDArray[np.bool_]:
    spread = channels.source_spread
    # A ReLU that seldom fires, or a class that is seldom chosen, was nearly constant in the source too.
    mostly_right = 2 * difference.matches >= difference.signal.rows
    enough_values = difference.signal.rows >= _FEWEST_VALUES
    if not difference.is_float:
        return ~mostly_right & enough_values
    if difference.is_probability:  # Its scale is fixed, so a rare class has no finer steps to get.
        return _beyond_steps(channels, 1 / _INT8_STEPS)

    span = max(channels.source_high.max(), 0) + max(channels.source_negated_low.max(), 0)
    # Narrow channels are lost only when their variation matters at their own size, and a far livelier
    # channel took the scale. If none is lively, the inputs just do not move the model.
    matters = spread > np.maximum(
        _FEW_STEPS * channels.magnitude / _INT8_STEPS, _NEGLIGIBLE * min(difference.magnitude, 1.0)
    )
    drowned = matters & (spread * _DROWNING_RATIO < spread.max()) & ~mostly_right & enough_values
    return np.asarray(_beyond_steps(channels, span / _INT8_STEPS) | drowned)


def _beyond_steps(channels: Channels, step: float) -> NDArray[np.bool_]:
    """Where the source moves too much, or is too far from the constant, for rounding to explain it."""
    return (channels.source_spread > _FEW_STEPS * step) | (channels.error > _MANY_STEPS * step)
