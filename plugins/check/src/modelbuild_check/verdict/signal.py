"""How much of what an output says survives in the artifact."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: A choice is clear if the source puts it this share of the row's range ahead of the artifact's.
_CLEAR_LEAD = 0.05
#: Fewer rows than this do not show how a channel varies.
_FEWEST_ROWS = 8


class Signal:
    """Sums over an output's rows, each a vector along its last axis."""

    def __init__(self) -> None:
        self.rows = 0
        #: Rows whose largest value is in the same channel, and those where it clearly is not.
        self.same_top = 0
        self.overturned = 0
        self._values = 0
        self._cosines = 0.0
        self._energy = 0.0
        self._error_energy = 0.0
        self._totals: Floats | None = None

    def add(self, source: Floats, artifact: Floats) -> None:
        """Take finite rows."""
        totals = source.sum(axis=0)
        if self._totals is not None and len(self._totals) != len(totals):
            self._totals, totals = self._totals.sum(keepdims=True), totals.sum(keepdims=True)
        self._totals = totals if self._totals is None else self._totals + totals
        self.rows += len(source)
        self._values += source.size
        self._energy += float(np.square(source).sum())
        self._error_energy += float(np.square(source - artifact).sum())

        chosen, top = artifact.argmax(axis=1), source.max(axis=1)
        lead = top - source[np.arange(len(source)), chosen]
        self.same_top += int(np.count_nonzero(source.argmax(axis=1) == chosen))
        self.overturned += int(
            np.count_nonzero(lead > _CLEAR_LEAD * (top - np.minimum(source.min(axis=1), 0)))
        )

        lengths = np.linalg.norm(source, axis=1) * np.linalg.norm(artifact, axis=1)
        # Two rows of zeros, as padding gives, are alike.
        alike = (source == artifact).all(axis=1).astype(np.float64)
        self._cosines += float(
            np.divide((source * artifact).sum(axis=1), lengths, alike, where=lengths > 0).sum()
        )

    @property
    def cosine(self) -> float:
        return self._cosines / self.rows

    @property
    def error(self) -> float:
        """The error over the source's values, each as a root mean square."""
        return _ratio(self._error_energy, self._energy)

    @property
    def noise(self) -> float:
        """The error over the source's variation about each channel's mean. A constant answer gives 1."""
        if self._totals is None or self.rows < _FEWEST_ROWS:
            return self.error
        constant_part = float(np.square(self._totals).sum()) * len(self._totals) / self._values
        return _ratio(self._error_energy, self._energy - constant_part)


def _ratio(energy: float, of: float) -> float:
    return math.sqrt(energy / of) if of > 0 else math.inf if energy else 0.0
