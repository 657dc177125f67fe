"""What the user hears of a verdict: the report's figures, warnings, and an error with its likely fix."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from modelbuild import CheckError, Context
from modelbuild_check.layers import read_layers
from modelbuild_check.settings import Check
from modelbuild_check.verdict import Judgement, judge, judge_size
from modelbuild_check.verdict.comparison import is_quantized
from modelbuild_formats import Interface, read_calls, read_header

_MOST_FAILURES_SHOWN = 4
_MOST_LAYERS_SHOWN = 3
#: Two ranges are far apart when they share less than this part of their union.
_LEAST_OVERLAP = 0.25
_ALARMING_ERROR, _ALARMING_DROP = 0.5, 0.05
_FIND_THE_CHANGE = "a pass or the converter changed the model: try without `passes`, or use `--dump-ir DIR`"


def conclude(context: Context, limits: Check, interface: Interface, size: int, unchecked: str | None) -> None:
    """Record the verdict, and raise `CheckError` if it is a failure."""
    inputs = context.inputs
    if reason := unchecked or _why_unchecked(inputs, interface):
        verdict, range_warnings, tuning = judge_size(limits, size, reason), [], None
        context.record("check", verdict.figures)
    else:
        errors = read_header(inputs["results"]).get("errors")
        results = read_calls(inputs["results"])
        verdict = judge(
            limits,
            inputs["samples"],
            inputs["reference"],
            results,
            interface=interface,
            size=size,
            errors=errors,
        )
        tuning = read_header(inputs["samples"]).get("tuning")
        context.record("check", verdict.figures | ({"tuning_samples": tuning} if tuning else {}))
        range_warnings = list(_distant_ranges(inputs))
    for warning in (*verdict.warnings, *range_warnings):
        context.warn(warning)
    if limits.max_accuracy_drop == 1 and not limits.metric:
        context.warn("`max_accuracy_drop: 1` allows any drop, since it is a fraction; write 0.01 for 1%")
    if verdict.passed:
        if not limits.has_quality_limit and (alarm := _alarm(verdict)):
            context.warn(alarm)
        return

    failures = verdict.failures
    lines = [failure.message for failure in failures[:_MOST_FAILURES_SHOWN]]
    if rest := failures[_MOST_FAILURES_SHOWN:]:
        lines.append(f"and {len(rest)} more, which the report lists")
    if "layers" in inputs and failures[0].kind not in ("mismatch", "max_size"):
        lines += _lossiest_layers(inputs["layers"])
    hint = _fix(verdict, interface, miscalibrated=bool(range_warnings), tuned=bool(tuning))
    raise CheckError("\n".join(lines), hint=hint, key=failures[0].key)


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
    reasons = (read_header(inputs[name]).get("unchecked") for name in ("reference", "results"))
    return interface.unchecked or next(filter(None, reasons), None)


def _distant_ranges(inputs: Mapping[str, Path]) -> Iterator[str]:
    header = read_header(inputs["samples"])
    if "calibration" not in inputs or "data" not in header["origins"]:
        return
    calibrated = json.loads(inputs["calibration"].read_bytes())["ranges"]
    for name, (low, high) in header["ranges"].items():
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


def _fix(verdict: Judgement, interface: Interface, *, miscalibrated: bool, tuned: bool) -> str:
    kind, quantized = verdict.failures[0].kind, is_quantized(interface)
    if kind == "max_size":
        smaller = (
            "a smaller `quantization` mode, or `auto`" if quantized else "`quantization: dynamic`, or `auto`"
        )
        return f"try {smaller}, or raise the limit"
    if kind == "mismatch":
        return _FIND_THE_CHANGE
    if kind == "min_accuracy" and _source_misses(verdict):
        return "the source misses this limit too: check the labels and the preprocessing, or lower the limit"
    if miscalibrated:
        return "calibrate on samples that are scaled and preprocessed as the check data is"
    if tuned:
        return (
            "`auto` met the limits on the samples that it tuned on, but not on these: give it more, "
            "or narrow `quantization.modes` to more precise ones"
        )
    if kind == "collapse":
        return (
            "an output's channels share one scale: split off those of another size, keep the last layers "
            "float with `quantization.skip`, or use `int16x8`; and calibrate on typical samples"
        )
    if quantized:
        return "keep the layers that lose most float with `quantization.skip`, or let `mode: auto` find them"
    return f"{_FIND_THE_CHANGE}; if the change is meant, bound it with `check.max_error`"


def _source_misses(verdict: Judgement) -> bool:
    return any(gate.failure.kind == "min_accuracy" and gate.limit < 0 for gate in verdict.gates)
