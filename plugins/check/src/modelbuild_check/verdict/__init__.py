"""Judging an artifact's results against its source's, under a target's limits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild import Verdict
from modelbuild_check.precision import is_quantized
from modelbuild_check.settings import Check
from modelbuild_check.verdict.accuracy import Metric, NoScore, Score, TopOne, require_output
from modelbuild_check.verdict.collapse import collapse
from modelbuild_check.verdict.comparison import Comparison
from modelbuild_check.verdict.difference import Difference
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.verdict.limits import Gate, accuracy_gates, cosine_gates, error_gates, size_gates
from modelbuild_check.verdict.rounding import beyond_rounding, tolerance
from modelbuild_check.verdict.ruin import beyond_float16, lost_accuracy, lost_signal
from modelbuild_check.wording import channels_text
from modelbuild_formats import Call, Interface, counted

__all__ = ["Failure", "Judgement", "judge", "judge_size"]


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


def judge(
    limits: Check,
    samples: Path,
    reference: Path,
    results: Iterable[Call],
    *,
    interface: Interface,
    size: int | None,
    arena: int | None = None,
    errors: Mapping[str, str] | None = None,
) -> Judgement:
    """Compare `results`, one for each call of `samples`, with the source's in `reference`.

    `interface`, `size` and `arena` are the artifact's, and `errors` is that entry of its results' header.
    A limit on a size that is None is not applied.
    """
    comparison = Comparison(samples, reference, interface, max_error=limits.max_error)
    require_output(limits.output, {name for _, name in comparison.differences})
    scorer = Metric(limits.metric) if limits.metric else TopOne(limits.output)
    with np.errstate(invalid="ignore", over="ignore"):
        comparison.run(results, errors or {}, scorer)

    differences = [difference for difference in comparison.differences.values() if difference.compared]
    faults = [
        *comparison.mismatches.values(),
        *_faults(differences, limits),
        *comparison.probe_faults.values(),
    ]
    gates = [*error_gates(limits, (each for each in differences if not each.not_finite))]
    gates += cosine_gates(limits, differences)
    score = None
    try:
        score = scorer.score()
        gates += accuracy_gates(limits, score)
    except NoScore as problem:
        if limits.has_accuracy_limit and not comparison.mismatches:
            problem.key = "check.max_accuracy_drop" if limits.min_accuracy is None else "check.min_accuracy"
            raise
        if isinstance(scorer, TopOne) and scorer.saw_labels and not comparison.mismatches:
            comparison.warnings.append(f"there is no accuracy, as {problem.message}; {problem.hint}")
    if not (faults or limits.has_quality_limit) and is_quantized(interface):
        faults += _ruin(differences, score, comparison.source, interface)
    if score and score.is_near_chance:
        comparison.warnings.append(
            f"the source's own accuracy, {score.source:.2%}, is near chance ({score.chance:.2%}), so "
            "accuracy proves nothing here; check the samples' preprocessing, such as their scale, "
            "and the label order"
        )
    gates += size_gates(limits, size, arena)
    unchecked = next(_gaps(comparison), None)
    return Judgement(
        faults,
        gates,
        differences,
        score,
        comparison.origins,
        unchecked,
        comparison.warnings,
        comparison.probes,
    )


def judge_size(limits: Check, size: int | None, arena: int | None, reason: str | None) -> Judgement:
    """The verdict on an artifact that is not run, for this reason."""
    return Judgement(gates=list(size_gates(limits, size, arena)), unchecked=reason)


def _faults(differences: Iterable[Difference], limits: Check) -> Iterator[Failure]:
    for difference in differences:
        if difference.not_finite and difference.channels:
            where = channels_text(sorted(difference.not_finite), len(difference.channels.error))
            yield Failure(
                "not_finite", f"{difference.title} disagrees with the source's on NaN or infinity in {where}"
            )
        elif limits.max_error is None:
            rule = collapse if difference.quantized else beyond_rounding
            if fault := rule(difference):
                yield fault


def _ruin(
    differences: Iterable[Difference], score: Score | None, source: Interface, artifact: Interface
) -> Iterator[Failure]:
    for difference in differences:
        fault = None
        if score and score.beats_chance and score.output == difference.name and difference.is_real:
            fault, score = lost_accuracy(score), None
        elif difference.name in source.landmarks_of(difference.signature).ordered:
            continue
        # What was quantized before it came here must stay as it was, on any input.
        elif difference.is_real or source.quantization == artifact.quantization:
            fault = lost_signal(difference)
        if fault := fault or (beyond_float16(difference) if artifact.quantization == "float16" else None):
            yield fault


def _gaps(comparison: Comparison) -> Iterator[str]:
    advice = "give inputs that suit it under `check.data`"
    for signature, reason in comparison.domain.rejections.items():
        yield f"the source's `{signature}` rejects random inputs ({reason}); {advice}"
    for difference in comparison.differences.values():
        if difference.skipped and not difference.compared:
            yield f"the source's {difference.title} is never finite on these samples; {advice}"
    if not comparison.mismatches and not any(each.compared for each in comparison.differences.values()):
        yield f"the source's outputs are empty on these samples; {advice}"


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
