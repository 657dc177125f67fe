"""The work of the stages that give a verdict: judge, record, and fail if need be."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from modelbuild import Context, Verdict
from modelbuild_check.advice import distant_ranges, error_of, likely_fix, unbounded_loss
from modelbuild_check.samples.folder import SamplesHeader
from modelbuild_check.settings import SIZE_LIMITS, Check
from modelbuild_check.subject import Artifact, CheckedFile
from modelbuild_check.verdict import Judgement, judge, judge_size
from modelbuild_check.verdict.stagewise import with_other_runs
from modelbuild_formats import CallsHeader, Interface, listed, read_calls

_VERDICT = "verdict.json"
_NO_FIGURE = {
    "max_arena": "nothing measured an arena, which only a model for a microcontroller has",
    "min_cosine": "no output is a vector of floats",
}


def conclude(context: Context, limits: Check, artifact: Artifact, unchecked: str | None) -> None:
    """Record the verdict, and raise `CheckError` if it is a failure."""
    inputs, interface = context.inputs, artifact.interface
    size, arena = artifact.footprint or (None, None)
    figures: dict[str, Any] = {"checked": asdict(artifact.file)} if artifact.file else {}
    if reason := unchecked or _why_unchecked(inputs, interface):
        judgement, range_warnings, tuning = judge_size(limits, size, arena, reason), [], None
    else:
        judgement = judge(
            limits,
            inputs["samples"],
            inputs["reference"],
            read_calls(inputs["results"]),
            interface=interface,
            size=size,
            arena=arena,
            errors=CallsHeader.read(inputs["results"]).errors,
        )
        judgement = with_other_runs(judgement, limits, interface, inputs)
        tuning = SamplesHeader.read(inputs["samples"]).tuning
        figures |= {"tuning_samples": tuning} if tuning else {}
        range_warnings = list(distant_ranges(inputs))
    due = [name for name in limits.names() if artifact.footprint or name not in SIZE_LIMITS]
    _record(context, _with_figures(judgement.verdict, figures), judgement, due)

    for warning in (*judgement.warnings, *range_warnings):
        context.warn(warning)
    if limits.max_accuracy_drop == 1 and not limits.metric:
        context.warn("`max_accuracy_drop: 1` allows any drop, since it is a fraction; write 0.01 for 1%")
    if not judgement.passed:
        hint = likely_fix(judgement, interface, miscalibrated=bool(range_warnings), tuned=bool(tuning))
        raise error_of(judgement, hint, inputs.get("layers"))
    if not limits.has_quality_limit and (alarm := unbounded_loss(judgement)):
        context.warn(alarm)


def conclude_shipped(context: Context, limits: Check, artifact: Artifact, later: Sequence[str]) -> None:
    """Complete the verdict on a model from which the stages `later` made the artifact."""
    recorded = context.inputs["verdict"] / _VERDICT
    if not recorded.exists():  # The check is off.
        return
    verdict = Verdict.from_json(json.loads(recorded.read_bytes()))
    file = replace(CheckedFile(**verdict.figures["checked"]), then=tuple(later))
    summary = verdict.summary and f"{verdict.summary}; {file}"
    size, arena = artifact.footprint or (None, None)
    judgement = judge_size(limits, size, arena, None)
    verdict = _with_figures(replace(verdict, summary=summary), {"checked": asdict(file)})
    if not judgement.passed:
        verdict = _with_figures(replace(verdict, status="failed"), judgement.verdict.figures)
    _record(context, verdict, judgement, [name for name in limits.names() if name in SIZE_LIMITS])
    if not judgement.passed:
        raise error_of(
            judgement, likely_fix(judgement, artifact.interface, miscalibrated=False, tuned=False), None
        )


def _record(context: Context, verdict: Verdict, judgement: Judgement, due: Sequence[str]) -> None:
    """Record the verdict. A limit that was `due` and has no figure leaves the target unchecked."""
    applied = {gate.failure.kind for gate in judgement.gates}
    unapplied = [name for name in due if name not in applied]
    # Figures are also missing where outputs do not match, which the failure already says.
    if unapplied and (judgement.passed or verdict.reason):
        causes = [verdict.reason] if verdict.reason else [_NO_FIGURE.get(name) for name in unapplied]
        reason = "; ".join([*filter(None, causes), f"not applied: {listed(unapplied)}"])
        verdict = replace(verdict, status="unchecked" if judgement.passed else "failed", reason=reason)
        names = [*verdict.figures.get("unapplied_limits", ()), *unapplied]
        verdict = _with_figures(verdict, {"unapplied_limits": names})
    context.set_verdict(verdict)
    (context.output / _VERDICT).write_text(json.dumps(verdict.to_json()))


def _with_figures(verdict: Verdict, figures: Mapping[str, Any]) -> Verdict:
    return replace(verdict, figures={**verdict.figures, **figures})


def _why_unchecked(inputs: Mapping[str, Path], interface: Interface) -> str | None:
    reasons = (CallsHeader.read(inputs[name]).unchecked for name in ("reference", "results"))
    return interface.unchecked or next(filter(None, reasons), None)
