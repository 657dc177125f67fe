"""How one output differs between source and artifact, channel by channel, gathered call by call."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.precision import Precision
from modelbuild_check.verdict.signal import Floats, Signal


@dataclass(frozen=True)
class Channels:
    """For each index of the last axis, the greatest value that each of these figures took."""

    error: Floats
    #: How far a nudge moved the source's output.
    noise: Floats
    source_high: Floats
    #: Lows are negated, so that every figure is a maximum.
    source_negated_low: Floats
    artifact_high: Floats
    artifact_negated_low: Floats

    @property
    def magnitude(self) -> Floats:
        return np.maximum(np.maximum(self.source_high, self.source_negated_low), 0)

    @property
    def source_spread(self) -> Floats:
        return np.maximum(self.source_high + self.source_negated_low, 0)

    @property
    def artifact_spread(self) -> Floats:
        return np.maximum(self.artifact_high + self.artifact_negated_low, 0)

    def merged(self, other: Channels) -> Channels:
        """The maxima of both. A last axis whose length varies has no channels, and counts as one."""
        pairs = [
            (getattr(self, field.name), getattr(other, field.name)) for field in dataclasses.fields(self)
        ]
        if len(self.error) != len(other.error):
            pairs = [(ours.max(keepdims=True), theirs.max(keepdims=True)) for ours, theirs in pairs]
        return Channels(*(np.maximum(ours, theirs) for ours, theirs in pairs))


class Difference:
    """Strings have only the counts. Where the source gives NaN, nothing is compared."""

    def __init__(
        self,
        signature: str,
        name: str,
        title: str,
        precision: Precision,
        *,
        quantized: bool,
        noise_scale: float = 1,
    ) -> None:
        self.signature = signature
        self.name = name
        #: The output as messages name it.
        self.title = title
        self.precision = precision
        self.quantized = quantized
        #: How many times coarser the artifact's arithmetic is than the source's, which sized the nudges.
        self.noise_scale = noise_scale
        #: How many samples gave it, and whether they were the user's own.
        self.samples = 0
        self.is_real = False
        self.signal = Signal()
        self.channels: Channels | None = None
        #: Whether the output's type is a float, and whether the source's values were all whole numbers.
        self.is_float = False
        self.is_whole = True
        #: Whether they were all multiples of a rounding step of 1/4, as what cancels near 1/2 is.
        self.is_coarse = True
        self.compared = 0
        self.unequal = 0
        self.skipped = 0
        #: The artifact's values that are NaN or infinite where the source's are not, by channel.
        self.not_finite: set[int] = set()
        #: Values that nudges have tried, and that they changed.
        self.nudged = 0
        self.flipped = 0
        #: Exact matches, by channel.
        self.matches: NDArray[np.int64] = np.zeros(1, np.int64)

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        """Take one call's values, of equal shape. A quantized artifact is not asked to hold an infinity."""
        self.is_float = expected.dtype.kind in "fc"
        ignored = (
            (~np.isfinite(expected) if self.quantized else np.isnan(expected)) if self.is_float else False
        )
        skipped = np.count_nonzero(ignored)
        self.skipped += int(skipped)
        self.compared += int(expected.size - skipped)
        self.unequal += int(np.count_nonzero((expected != actual) & np.logical_not(ignored)))
        if expected.dtype.kind == "S" or not expected.size:
            return

        source, artifact = as_rows(expected), as_rows(actual)
        comparable = np.isfinite(source) & np.isfinite(artifact)
        judged = np.isfinite(source) if self.quantized else ~np.isnan(source)
        self.not_finite.update(
            np.flatnonzero((judged & ~comparable & (source != artifact)).any(axis=0)).tolist()
        )
        self.is_whole = self.is_whole and bool((source == np.rint(source)).all())
        if self.is_coarse:
            steps = source * (4 / self.precision.epsilon)
            self.is_coarse = bool((steps == np.rint(steps)).all())
        self.signal.add(np.where(comparable, source, 0), np.where(comparable, artifact, 0))

        error = np.abs(source - artifact).max(axis=0, where=comparable, initial=0)
        extremes = (
            values.max(axis=0, where=comparable, initial=-np.inf)
            for values in (source, -source, artifact, -artifact)
        )
        channels = Channels(error, np.zeros_like(error), *extremes)
        matches = (source == artifact).sum(axis=0)
        if self.channels is None:
            self.channels, self.matches = channels, matches
        else:
            self.channels = self.channels.merged(channels)
            same_width = len(matches) == len(self.matches)
            self.matches = self.matches + matches if same_width else np.zeros(1, np.int64)

    def add_nudge(self, expected: NDArray[Any], moved: NDArray[Any]) -> None:
        """Take the source's values for one call, and for that call with its inputs nudged."""
        if expected.shape != moved.shape:
            return
        self.nudged += expected.size
        self.flipped += int(np.count_nonzero(expected != moved))
        if self.channels is None or not self.is_float or not expected.size:
            return
        change = self.noise_scale * np.abs(as_rows(expected) - as_rows(moved))
        # A larger change is a branch or a threshold, not rounding, and must excuse nothing.
        noise = change.max(axis=0, where=change <= self.precision.ceiling * self.magnitude, initial=0)
        if len(noise) != len(self.channels.noise):
            noise = noise.max(keepdims=True)
        self.channels = dataclasses.replace(self.channels, noise=np.maximum(self.channels.noise, noise))

    @property
    def magnitude(self) -> float:
        return float(self.channels.magnitude.max()) if self.channels else 0.0

    @property
    def error(self) -> float:
        """The largest error over the largest magnitude; of strings, the share that differ."""
        if self.not_finite:
            return math.inf
        if self.channels is None:
            return self.unequal / max(self.compared, 1)
        return float(self.channels.error.max()) / (self.magnitude or 1.0)

    @property
    def is_probability(self) -> bool:
        channels = self.channels
        return bool(
            self.is_float and channels and channels.source_negated_low.max() <= 0 and self.magnitude <= 1
        )

    @property
    def agreement(self) -> float | None:
        """The share of rows whose largest value is in the same channel, if there is a choice."""
        return self.signal.same_top / self.signal.rows if self._has_vectors else None

    @property
    def cosine(self) -> float | None:
        """The mean cosine between the source's rows and the artifact's, if they are vectors."""
        return self.signal.cosine if self._has_vectors else None

    @property
    def _has_vectors(self) -> bool:
        return bool(self.is_float and self.channels and len(self.channels.error) > 1)


def as_rows(array: NDArray[Any]) -> Floats:
    """A matrix with a column for each channel."""
    if array.dtype.kind == "c":
        array = np.stack([np.atleast_1d(array.real), np.atleast_1d(array.imag)])
    return array.astype(np.float64).reshape(-1, array.shape[-1] if array.ndim else 1)
