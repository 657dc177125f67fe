"""The limits that a target declares, each set beside the figure that it bounds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from modelbuild import size_text
from modelbuild_check.settings import Check
from modelbuild_check.verdict.accuracy import Score
from modelbuild_check.verdict.difference import Difference
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.wording import channels_text

#: So that a drop of exactly the limit passes, although 0.9 - 0.89 exceeds 0.01 in floats.
_SLACK = 1e-12


@dataclass(frozen=True)
class Gate:
    """A figure, the most that it may be, and what to say if it is more."""

    figure: float
    limit: float
    failure: Failure

    @property
    def holds(self) -> bool:
        return self.figure <= self.limit + _SLACK

    @property
    def ratio(self) -> float:
        """At most 1 exactly when the gate holds."""
        if self.holds:
            return min(self.figure / self.limit, 1.0) if self.limit > 0 else 0.0
        return math.inf if math.isnan(self.figure) else 1 + (self.figure - self.limit) / max(self.limit, 1e-6)


def error_gates(limits: Check, differences: Iterable[Difference]) -> Iterator[Gate]:
    if limits.max_error is None:
        return
    for difference in differences:
        where = ""
        if channels := difference.channels:
            over = np.flatnonzero(channels.error > limits.max_error * (difference.magnitude or 1.0))
            where = f" in {channels_text(over, len(channels.error))}"
        message = (
            f"{difference.title} has error {difference.error:.3g}{where}, over max_error {limits.max_error:g}"
        )
        yield Gate(difference.error, limits.max_error, Failure("max_error", message))


def accuracy_gates(limits: Check, score: Score) -> Iterator[Gate]:
    subject = f"accuracy of `{score.output}`" if score.output else f"`{score.name}`"
    source, artifact = score.text(score.source), score.text(score.artifact)
    drop = score.source - score.artifact
    if (least := limits.min_accuracy) is not None:
        message = f"{subject} is {artifact}, under min_accuracy {least:g}; the source's is {source}"
        yield Gate(drop, score.source - least, Failure("min_accuracy", message))
    if (most := limits.max_accuracy_drop) is not None:
        message = f"{subject} drops by {drop:.4g} ({source} to {artifact}), over max_accuracy_drop {most:g}"
        yield Gate(drop, most, Failure("max_accuracy_drop", message))


def cosine_gates(limits: Check, differences: Iterable[Difference]) -> Iterator[Gate]:
    if (least := limits.min_cosine) is None:
        return
    for difference in differences:
        if (cosine := difference.cosine) is not None and limits.output in (None, difference.name):
            message = (
                f"{difference.title} has a mean cosine of {cosine:.5g} with the source's, "
                f"under min_cosine {least:g}"
            )
            yield Gate(1 - cosine, 1 - least, Failure("min_cosine", message))


def size_gates(limits: Check, size: int | None, arena: int | None) -> Iterator[Gate]:
    for name, limit, figure, subject in (
        ("max_size", limits.max_size, size, "the artifact"),
        ("max_arena", limits.max_arena, arena, "its arena"),
    ):
        if limit is not None and figure is not None:
            actual, allowed = (f"{size_text(count)} ({count:,} bytes)" for count in (figure, limit.bytes))
            yield Gate(figure, limit.bytes, Failure(name, f"{subject} is {actual}, over {name} {allowed}"))
