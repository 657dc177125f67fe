"""What a comparison found, and how the report states it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from modelbuild import Verdict
from modelbuild_check.verdict.accuracy import Score
from modelbuild_check.verdict.difference import Difference
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.verdict.limits import Gate
from modelbuild_check.verdict.rounding import tolerance
from modelbuild_formats import counted


@dataclass(frozen=True)
class Judgement:
    """What a comparison found."""

    #: What is wrong whatever the limits say, or by default.
    faults: Sequence[Failure] = ()
    gates: Sequence[Gate] = ()
    differences: Sequence[Difference] = ()
    score: Score | None = None
    #: The samples compared, by origin.
    samples: Mapping[str, int] = field(default_factory=dict)
    #: Why all or part of the model could not be compared.
    unchecked: str | None = None
    warnings: Sequence[str] = ()
    #: How many calls of probes were judged.
    probes: int = 0
    #: The error of the model that went into the quantizer, if that was compared too.
    conversion_error: float | None = None

    @property
    def failures(self) -> list[Failure]:
        return [*self.faults, *(gate.failure for gate in self.gates if not gate.holds)]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def miss(self) -> float:
        """The largest ratio of a figure to its limit: at most 1 exactly when the verdict is a pass."""
        return math.inf if self.faults else max((gate.ratio for gate in self.gates), default=0.0)

    @property
    def error(self) -> float:
        return max((difference.error for difference in self.differences), default=math.inf)

    @property
    def accuracy(self) -> float | None:
        return self.score.artifact if self.score else None

    @property
    def reference_accuracy(self) -> float | None:
        return self.score.source if self.score else None

    @property
    def agreement(self) -> float | None:
        """The share of top-1 choices that equal the source's, in the output that agrees least."""
        return min((each.agreement for each in self.differences if each.agreement is not None), default=None)

    @property
    def cosine(self) -> float | None:
        """The mean cosine that `min_cosine` bounds, in the output where it is least."""
        gaps = [gate.figure for gate in self.gates if gate.failure.kind == "min_cosine"]
        return 1 - max(gaps) if gaps else None

    @property
    def summary(self) -> str:
        parts = [f"error {self.error:.2g}"]
        if self.cosine is not None:
            parts.append(f"cosine {self.cosine:.5g}")
        if score := self.score:
            parts.append(f"{score.name} {score.text(score.artifact)} (source {score.text(score.source)})")
        summary = f"{', '.join(parts)} on {self.samples_text}"
        if self.quality != "unmeasured" or self.failures:
            return summary
        faithful = "" if self.conversion_error is None else "the conversion is faithful, and "
        return f"{summary}; {faithful}the quality unmeasured without real `check.data`"

    @property
    def quality(self) -> str | None:
        """For a quantized artifact: whether real samples showed what it lost."""
        if not any(each.quantized for each in self.differences):
            return None
        return "measured" if any(each.is_real for each in self.differences) else "unmeasured"

    @property
    def samples_text(self) -> str:
        kinds = {"data": "sample", "calibration": "calibration sample", "random": "random sample"}
        origins = " and ".join(counted(count, kinds[origin]) for origin, count in self.samples.items())
        return origins or "no samples"

    @property
    def verdict(self) -> Verdict:
        """This, as the core and the report take it."""
        summary = self.summary if self.differences else None
        if self.failures:
            return Verdict("failed", summary, self.unchecked, self._figures())
        return Verdict("unchecked" if self.unchecked else "passed", summary, self.unchecked, self._figures())

    def _figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        if self.differences:
            figures |= {"samples": dict(self.samples), "error": _finite(self.error)}
            figures["outputs"] = [_output_figures(difference) for difference in self.differences]
            figures["probes"] = self.probes
        optional = {"cosine": self.cosine, "quality": self.quality, "conversion_error": self.conversion_error}
        figures |= {name: figure for name, figure in optional.items() if figure not in (None, math.inf)}
        if score := self.score:
            figures |= {
                "metric": score.name,
                "accuracy": _finite(score.artifact),
                "reference_accuracy": score.source,
                "accuracy_drop": _finite(score.source - score.artifact),
            }
        if self.failures:
            figures["failures"] = [{"kind": each.kind, "message": each.message} for each in self.failures]
        return figures


def _output_figures(difference: Difference) -> dict[str, Any]:
    figures = {"signature": difference.signature, "name": difference.name, "error": _finite(difference.error)}
    if channels := difference.channels:
        worst = int(channels.error.argmax())
        figures |= {"absolute_error": float(channels.error[worst]), "worst_channel": worst}
        if difference.is_float and not difference.quantized:
            figures["tolerance_used"] = _finite(
                float((channels.error / tolerance(difference, channels)).max())
            )
    if difference.quantized and difference.channels:
        signal = difference.signal
        figures |= {"rms_error": _finite(signal.error), "noise": _finite(signal.noise)}
        figures |= {} if difference.agreement is None else {"overturned": signal.overturned / signal.rows}
    if difference.is_probability and difference.agreement is not None:
        figures["top1_agreement"] = difference.agreement
    if difference.skipped:
        figures["values_left_out"] = difference.skipped
    return figures


def _finite(figure: float) -> float | None:
    """JSON has no infinity."""
    return figure if math.isfinite(figure) else None
