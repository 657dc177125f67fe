"""The verdict on probes. Each call is judged at its own magnitude, which may be far from the others'."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.samples.folder import Arrays, Batch
from modelbuild_check.verdict.difference import Difference, as_rows
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.verdict.rounding import MOST_TIES
from modelbuild_check.verdict.signal import Floats
from modelbuild_formats import gist, shape_text

#: Probes look for gross faults, on inputs that models are not made for. So they allow this multiple
#: of what ordinary calls do.
_LENIENCE = 10
#: However small a result is, it may be off as ordinary ones are, and by so many of their rounding steps.
_RESIDUE = 16


@dataclass(frozen=True)
class Answer:
    """What the source and the artifact made of one call."""

    batch: Batch
    #: None if the source refused the call.
    expected: Arrays | None
    actual: Arrays
    #: Why the artifact failed, if it did.
    error: str | None


class Probing:
    """Judges one probe, and the same calls with their floats nudged, if there are any.

    Rounding can flip a tie in one call. So a fault counts only where both calls show it.
    """

    def __init__(
        self, outputs: Mapping[str, Difference], *, stateful: bool, max_error: float | None = None
    ) -> None:
        #: How each output of the signature did on ordinary calls.
        self._outputs = outputs
        self._stateful = stateful
        self._max_error = max_error or 0.0
        #: What rounding alone has done to each output, which state carries from call to call.
        self._drift: dict[str, float] = {}
        #: How many calls were judged.
        self.calls = 0

    def fault(self, answers: Sequence[Answer]) -> Failure | None:
        plain = [answer for answer in answers if answer.batch.origin == "probe"]
        nudged = answers[len(plain) :] or plain
        for number, pair in enumerate(zip(plain, nudged, strict=True), 1):
            refused = any(answer.error is not None for answer in pair)
            if not all(map(_is_finite, pair)) or (refused and pair[0].batch.optional):
                if self._stateful:
                    return None
                continue
            self.calls += 1
            about = f"{pair[0].batch.about}" + (
                f", at call {number:,}" if self._stateful and number > 1 else ""
            )
            if all(answer.error is not None for answer in pair):
                problem = f"the artifact fails {about}, where the source runs: {gist(pair[0].error or '')}"
                return Failure("probe", problem)
            for name, difference in self._outputs.items():
                if not refused and (found := self._difference(name, difference, pair)):
                    return Failure("probe", f"{difference.title} differs from the source's {about}: {found}")
        return None

    def _difference(self, name: str, ordinary: Difference, pair: Sequence[Answer]) -> str | None:
        expected = [answer.expected[name] for answer in pair if answer.expected and name in answer.expected]
        actual = [answer.actual[name] for answer in pair if name in answer.actual]
        if len(expected) < 2 or len(actual) < 2 or expected[0].shape != expected[1].shape:
            return None
        if misshapen := [each.shape for each in actual if each.shape != expected[0].shape]:
            shapes = f"it has shape {shape_text(misshapen[0])}, not {shape_text(expected[0].shape)}"
            return shapes if misshapen[1:] else None
        if not expected[0].size:
            return None
        if expected[0].dtype.kind not in "fc":
            steady = expected[0] == expected[1]
            unequal = np.count_nonzero((actual[0] != expected[0]) & (actual[1] != expected[1]))
            is_wrong = steady.all() and unequal > MOST_TIES * steady.size
            return f"{unequal:,} of {steady.size:,} values are not equal" if is_wrong else None

        source, moved = map(as_rows, expected)
        error = np.minimum(_distance(source, actual[0]), _distance(moved, actual[1]))
        wrong = error > self._allowed(name, ordinary, source, moved)
        if np.count_nonzero(wrong) <= (MOST_TIES * wrong.size if ordinary.is_whole else 0):
            return None
        worst = error.max(where=wrong, initial=0)
        found = f"off by {worst:.3g}" if np.isfinite(worst) else "NaN or infinite"
        return f"it is {found} on values up to {np.abs(source).max():.3g}"

    def _allowed(self, name: str, ordinary: Difference, source: Floats, moved: Floats) -> Floats:
        precision = ordinary.precision
        magnitudes = np.abs(source).max(axis=0)
        largest = magnitudes.max()
        usual = ordinary.channels.magnitude if ordinary.channels else np.zeros(1)
        shares = usual / usual.max() if len(usual) == len(magnitudes) and usual.max() else 1.0
        relative = min(_LENIENCE * precision.relative, precision.ceiling)
        drift = precision.gain * ordinary.noise_scale * float(np.abs(source - moved).max())
        if self._stateful:
            drift = self._drift[name] = max(drift, self._drift.get(name, 0.0))
        residue = min(_RESIDUE * precision.epsilon, precision.floor) + _LENIENCE * ordinary.error
        residue *= ordinary.magnitude
        rounding = relative * np.maximum(magnitudes, shares * largest) + drift + residue
        return np.asarray(rounding + self._max_error * largest)


def _distance(source: Floats, actual: NDArray[Any]) -> Floats:
    return np.asarray(np.nan_to_num(np.abs(source - as_rows(actual)), nan=np.inf, posinf=np.inf))


def _is_finite(answer: Answer) -> bool:
    """Whether the source gave a usable answer."""
    if answer.expected is None:
        return False
    return all(each.dtype.kind not in "fc" or np.isfinite(each).all() for each in answer.expected.values())
