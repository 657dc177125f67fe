"""Judging an artifact's results against its source's, under a target's limits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from modelbuild_check.precision import is_quantized
from modelbuild_check.settings import Check
from modelbuild_check.verdict.accuracy import Metric, NoScore, Score, TopOne, require_output
from modelbuild_check.verdict.collapse import collapse
from modelbuild_check.verdict.comparison import Comparison
from modelbuild_check.verdict.difference import Difference
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.verdict.judgement import Judgement
from modelbuild_check.verdict.limits import accuracy_gates, cosine_gates, error_gates, size_gates
from modelbuild_check.verdict.rounding import beyond_rounding
from modelbuild_check.verdict.ruin import beyond_float16, lost_accuracy, lost_signal
from modelbuild_check.wording import channels_text
from modelbuild_formats import Call, Interface

__all__ = ["Failure", "Judgement", "judge", "judge_size"]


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
