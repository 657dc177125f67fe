"""What the user hears of a verdict: the report's figures, warnings, and an error with its likely fix."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from modelbuild import CheckError, Context, Verdict
from modelbuild_check.layers import read_layers
from modelbuild_check.precision import is_quantized
from modelbuild_check.samples.folder import SamplesHeader
from modelbuild_check.settings import Check
from modelbuild_check.subject import Artifact, CheckedFile
from modelbuild_check.verdict import Judgement, judge, judge_size
from modelbuild_check.verdict.stagewise import with_other_runs
from modelbuild_formats import CallsHeader, Interface, listed, read_calls

_VERDICT = "verdict.json"
_SIZE_LIMITS = ("max_size", "max_arena")
_NO_FIGURE = {
    "max_arena": "nothing measured an arena, which only a model for a microcontroller has",
    "min_cosine": "no output is a vector of floats",
}
_MOST_FAILURES_SHOWN = 4
_MOST_LAYERS_SHOWN = 3
#: Two ranges are far apart when they share less than this part of their union.
_LEAST_OVERLAP = 0.25
_ALARMING_ERROR, _ALARMING_DROP = 0.5, 0.05
_FIND_THE_CHANGE = "a pass or the converter changed the model: try without `passes`, or use `--dump-ir DIR`"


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
        range_warnings = list(_distant_ranges(inputs))
    due = [name for name in limits.names() if artifact.footprint or name not in _SIZE_LIMITS]
    _record(context, _with_figures(judgement.verdict, figures), judgement, due)

    for warning in (*judgement.warnings, *range_warnings):
        context.warn(warning)
    if limits.max_accuracy_drop == 1 and not limits.metric:
        context.warn("`max_accuracy_drop: 1` allows any drop, since it is a fraction; write 0.01 for 1%")
    if not judgement.passed:
        hint = _fix(judgement, interface, miscalibrated=bool(range_warnings), tuned=bool(tuning))
        raise _error(judgement, hint, inputs.get("layers"))
    if not limits.has_quality_limit and (alarm := _alarm(judgement)):
        context.warn(alarm)


def conclude_shipped(context: Context, limits: Check, artifact: Artifact, later: Sequence[str]) -> None:
    """Complete the verdict on a model from which the stages `later` made the artifact."""
    recorded = context.inputs["verdict"] / _VERDICT
    if not recorded.exists():  # The check is off.
        return
    verdict = Verdict.from_json(json.loads(recorded.read_bytes()))
    file = replace(CheckedFile(**verdict.figures["checked"]), then=tuple(later))
    summary = verdict.summary and f"{verdict.summary}; {file}"
    judgement = judge_size(limits, *artifact.footprint or (None, None), None)
    verdict = _with_figures(replace(verdict, summary=summary), {"checked": asdict(file)})
    if not judgement.passed:
        verdict = _with_figures(replace(verdict, status="failed"), judgement.verdict.figures)
    _record(context, verdict, judgement, [name for name in limits.names() if name in _SIZE_LIMITS])
    if not judgement.passed:
        raise _error(judgement, _fix(judgement, artifact.interface, miscalibrated=False, tuned=False), None)


def _record(context: Context, verdict: Verdict, judgement: Judgement, due: Sequence[str]) -> None:
    """Record the verdict. A limit that was `due` and has no figure leaves the target unchecked."""
    applied = {gate.failure.kind for gate in judgement.gates}
    if (unapplied := [name for name in due if name not in applied]) and judgement.passed:
        causes = [verdict.reason] if verdict.reason else [_NO_FIGURE.get(name) for name in unapplied]
        reason = f"{'; '.join(filter(None, causes))}; not applied: {listed(unapplied)}".lstrip("; ")
        names = [*verdict.figures.get("unapplied_limits", ()), *unapplied]
        verdict = _with_figures(
            replace(verdict, status="unchecked", reason=reason), {"unapplied_limits": names}
        )
    context.set_verdict(verdict)
    (context.output / _VERDICT).write_text(json.dumps(verdict.to_json()))


def _with_figures(verdict: Verdict, figures: Mapping[str, Any]) -> Verdict:
    return replace(verdict, figures={**verdict.figures, **figures})


def _error(judgement: Judgement, hint: str, layers: Path | None) -> CheckError:
    failures = judgement.failures
    lines = [failure.message for failure in failures[:_MOST_FAILURES_SHOWN]]
    if rest := failures[_MOST_FAILURES_SHOWN:]:
        lines.append(f"and {len(rest)} more, which the report lists")
    if (
        layers
        and not failures[0].beside_quantizer
        and failures[0].kind not in ("mismatch", "probe", *_SIZE_LIMITS)
    ):
        lines += _lossiest_layers(layers)
    return CheckError("\n".join(lines), hint=hint, key=failures[0].key)


def _alarm(verdict: Judgement) -> str | None:
    """A loss that passes only because no limit is set."""
    if score := verdict.score:
        if score.output and score.source - score.artifact > _ALARMING_DROP:
            return (
                f"accuracy drops from {score.text(score.source)} to {score.text(score.artifact)}, "
                "and no limit bounds it; set `check.max_accuracy_drop`"
            )
    elif verdict.differences and verdict.error > _ALARMING_ERROR:
        return (
            f"the error is {verdict.error:.2g} of an output's magnitude, and no limit bounds it; "
            "give `check` real `data`, and `max_error` or `max_accuracy_drop`"
        )
    return None


def _why_unchecked(inputs: Mapping[str, Path], interface: Interface) -> str | None:
    reasons = (CallsHeader.read(inputs[name]).unchecked for name in ("reference", "results"))
    return interface.unchecked or next(filter(None, reasons), None)


def _distant_ranges(inputs: Mapping[str, Path]) -> Iterator[str]:
    header = SamplesHeader.read(inputs["samples"])
    if "calibration" not in inputs or "data" not in header.origins:
        return
    calibrated = SamplesHeader.read(inputs["calibration"]).ranges
    for name, (low, high) in header.ranges.items():
        least, greatest = calibrated.get(name, (low, high))
        if min(high, greatest) - max(low, least) < _LEAST_OVERLAP * (max(high, greatest) - min(low, least)):
            yield (
                f"`{name}` has the range {least:.3g} to {greatest:.3g} in the calibration samples, "
                f"far from {low:.3g} to {high:.3g} in the check data"
            )


def _lossiest_layers(path: Path) -> list[str]:
    layers = sorted((layer for layer in read_layers(path) if layer.blame), key=lambda layer: -layer.blame)
    named = ", ".join(f"{layer.name} ({layer.blame:.2g})" for layer in layers[:_MOST_LAYERS_SHOWN])
    return [f"layers that lose most: {named}"] if layers else []


def _fix(judgement: Judgement, interface: Interface, *, miscalibrated: bool, tuned: bool) -> str:
    failure, quantized = judgement.failures[0], is_quantized(interface)
    if failure.kind == "max_size":
        return f"try a {'smaller ' * quantized}`quantization` mode, or `auto`, or raise the limit"
    if failure.kind == "max_arena":
        return "try int8 with `io: int8`, smaller inputs or narrower early layers, or raise the limit"
    if failure.kind == "mismatch":
        return _FIND_THE_CHANGE
    if failure.kind == "probe":
        return f"{_FIND_THE_CHANGE}; if the model never gets such inputs, set `check.probes: false`"
    if failure.kind == "min_accuracy" and _source_misses(judgement):
        return "the source misses this limit too: check the labels and the preprocessing, or lower the limit"
    if failure.beside_quantizer or not quantized:
        return f"{_FIND_THE_CHANGE}; if the change is meant, bound it with `check.max_error`"
    if miscalibrated:
        return "calibrate on samples that are scaled and preprocessed as the check data is"
    if tuned:
        return (
            "`auto` met the limits on the samples that it tuned on, but not on these: give it more, "
            "or narrow `quantization.modes` to more precise ones"
        )
    if failure.kind == "collapse":
        return (
            "an output's channels share one scale: split off those of another size, keep the last layers "
            "float with `quantization.skip`, or use `int16x8`; and calibrate on typical samples"
        )
    fix = "keep the layers that lose most float with `quantization.skip`, or let `mode: auto` find them"
    if failure.kind == "ruined":
        limit = "max_accuracy_drop" if judgement.score else "max_error"
        return f"{fix}; to accept the loss, set `check.{limit}`"
    return fix


def _source_misses(verdict: Judgement) -> bool:
    return any(gate.failure.kind == "min_accuracy" and gate.limit < 0 for gate in verdict.gates)
