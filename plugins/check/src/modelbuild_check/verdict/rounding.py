"""The default verdict on a float artifact: it may differ from its source only by rounding."""

from __future__ import annotations

import numpy as np

from modelbuild_check.verdict.difference import Channels, Difference
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.verdict.signal import Floats
from modelbuild_check.wording import channels_text

# Rounding flips a near tie, as in an argmax. This share of whole values may differ, and twice the share
# that nudges flipped, up to the second figure.
_TIES = 1e-4
MOST_TIES = 2e-3
_LARGEST_RESIDUE = 1e-3


def beyond_rounding(difference: Difference) -> Failure | None:
    channels = difference.channels
    if difference.is_whole and difference.unequal <= _ties(difference) * difference.compared:
        return None
    if channels is None or not difference.is_float:
        where = (
            f" in {channels_text(np.flatnonzero(channels.error), len(channels.error))}" if channels else ""
        )
        return Failure(
            "rounding",
            f"{difference.title} differs from the source's{where}: "
            f"{difference.unequal:,} of {difference.compared:,} values are not equal",
        )
    allowed = tolerance(difference, channels)
    failing = np.flatnonzero(channels.error > allowed)
    if not failing.size:
        return None
    worst = int(np.argmax(channels.error / allowed))
    return Failure(
        "rounding",
        f"{difference.title} differs from the source's in {channels_text(failing, len(allowed))}: "
        f"channel {worst} is off by {channels.error[worst]:.3g} on values up to "
        f"{channels.magnitude[worst]:.3g}, where {difference.precision.name} rounding allows "
        f"{allowed[worst]:.3g}",
    )


def tolerance(difference: Difference, channels: Channels) -> Floats:
    """The absolute error that each channel may have."""
    precision, largest = difference.precision, difference.magnitude
    # A few nudges tell little about each channel, so each also takes its share of the largest movement.
    noise = np.maximum(channels.noise, channels.noise.max() * channels.magnitude / (largest or 1.0))
    sensitivity = np.minimum(precision.gain * noise, precision.ceiling * largest)
    if channels.noise.any():
        # Nudges have measured most of what cancels in a small channel, so a large neighbour excuses little.
        # What is left is the tails of sigmoid and its kin, and a residue that a nudge does not shift.
        floor = precision.floor * min(largest, 1.0) + min(2 * precision.epsilon * largest, _LARGEST_RESIDUE)
    else:
        floor = precision.floor * (largest or 1.0)
    if difference.is_coarse and not precision.is_narrow:
        # The source has no finer steps, however small its values: onnxruntime's sigmoid is 1/2 + a fraction.
        floor = max(floor, 2 * precision.epsilon)
    return np.asarray(precision.relative * channels.magnitude + sensitivity + floor)


def _ties(difference: Difference) -> float:
    return _TIES + min(2 * difference.flipped / max(difference.nudged, 1), MOST_TIES)
