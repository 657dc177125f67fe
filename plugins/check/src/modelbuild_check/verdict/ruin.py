"""The default verdict on quality: a quantized artifact may lose a little, but must not be ruined.

`benchmarks/ruin.py` measures sound and ruined models against these thresholds.
"""

from __future__ import annotations

import math

from modelbuild_check.verdict.accuracy import Score
from modelbuild_check.verdict.difference import Difference
from modelbuild_check.verdict.failure import Failure

#: The share of its lead over guessing that an artifact may lose in accuracy.
_MOST_LOST = 0.2
#: The share of the source's clear choices that it may overturn.
_MOST_OVERTURNED = 0.3
#: Its error, over the variation of the source's output.
_MOST_NOISE = 0.8
#: A share counts as far as the samples prove it, with 99% confidence.
_STANDARD_ERRORS = 2.33
#: So many lost samples prove nothing, however few there are.
_UNLUCKY = 2
#: An error under this share of an output's magnitude is a few steps of int8, whatever else it is.
_FEW_STEPS = 8 / 255

#: Weights in float16 keep three digits. The error, over the output, that they may cause.
_MOST_FLOAT16_ERROR = 0.1


def lost_accuracy(score: Score) -> Failure | None:
    """For a score whose source is not near chance."""
    lead, drop = score.source - score.chance, score.source - score.artifact
    if round(drop * score.samples) <= _UNLUCKY or _proven(drop / lead, lead * score.samples) <= _MOST_LOST:
        return None
    source, artifact = score.text(score.source), score.text(score.artifact)
    return Failure("ruined", f"the artifact is ruined: accuracy drops from {source} to {artifact}")


def lost_signal(difference: Difference) -> Failure | None:
    """For an output that no labels judge."""
    signal, ruined = difference.signal, f"{difference.title} is ruined"
    if not difference.is_float:
        unequal = difference.unequal / difference.compared
        # Integers that are near the source's are a quantity, such as pixels, and not choices.
        is_near = difference.channels is not None and signal.noise <= _MOST_NOISE
        if not is_near and _proven(unequal, difference.samples) > _MOST_OVERTURNED:
            return Failure("ruined", f"{ruined}: {unequal:.0%} of its values are not the source's")
    elif _is_beyond_steps(difference):
        agreement = difference.agreement
        if (
            agreement is not None
            and _proven(signal.overturned / signal.rows, difference.samples) > _MOST_OVERTURNED
        ):
            return Failure("ruined", f"{ruined}: only {agreement:.0%} of its top-1 choices are the source's")
        if signal.noise > _MOST_NOISE * (1 + 1 / math.sqrt(difference.samples)) and signal.error > _FEW_STEPS:
            return Failure(
                "ruined", f"{ruined}: its error is {signal.noise:.2g} times the source's variation"
            )
    return None


def beyond_float16(difference: Difference) -> Failure | None:
    if not difference.is_float or difference.signal.error <= _MOST_FLOAT16_ERROR:
        return None
    return Failure(
        "ruined",
        f"{difference.title} is off by {difference.signal.error:.2g} of its size, "
        f"where float16 weights allow {_MOST_FLOAT16_ERROR}",
    )


def _is_beyond_steps(difference: Difference) -> bool:
    # Probabilities are stored from 0 to 1, however small they all are.
    return difference.error * (difference.magnitude if difference.is_probability else 1) > _FEW_STEPS


def _proven(share: float, samples: float) -> float:
    """The least true share that could well give this one: the lower end of Wilson's interval."""
    share, weight = min(max(share, 0), 1), _STANDARD_ERRORS**2 / samples
    return (share + weight / 2 - math.sqrt(weight * (share * (1 - share) + weight / 4))) / (1 + weight)
