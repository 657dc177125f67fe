"""What the user is told of a judgement: warnings, and an error with its likely fix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from modelbuild import CheckError
from modelbuild_check.layers import read_layers
from modelbuild_check.precision import is_quantized
from modelbuild_check.samples.folder import SamplesHeader
from modelbuild_check.settings import SIZE_LIMITS
from modelbuild_check.verdict import Judgement
from modelbuild_formats import Interface

_MOST_FAILURES_SHOWN = 4
_MOST_LAYERS_SHOWN = 3
#: Two ranges are far apart when they share less than this part of their union.
_LEAST_OVERLAP = 0.25
_ALARMING_ERROR, _ALARMING_DROP = 0.5, 0.05
_FIND_THE_CHANGE = "a pass or the converter changed the model: try without `passes`, or use `--dump-ir DIR`"


def error_of(judgement: Judgement, hint: str, layers: Path | None) -> CheckError:
    failures = judgement.failures
    lines = [failure.message for failure in failures[:_MOST_FAILURES_SHOWN]]
    if rest := failures[_MOST_FAILURES_SHOWN:]:
        lines.append(f"and {len(rest)} more, which the report lists")
    if (
        layers
        and not failures[0].beside_quantizer
        and failures[0].kind not in ("mismatch", "probe", *SIZE_LIMITS)
    ):
        lines += _lossiest_layers(layers)
    return CheckError("\n".join(lines), hint=hint, key=failures[0].key)


def unbounded_loss(judgement: Judgement) -> str | None:
    """A loss that passes only because no limit is set."""
    if score := judgement.score:
        if score.output and score.source - score.artifact > _ALARMING_DROP:
            return (
                f"accuracy drops from {score.text(score.source)} to {score.text(score.artifact)}, "
                "and no limit bounds it; set `check.max_accuracy_drop`"
            )
    elif judgement.differences and judgement.error > _ALARMING_ERROR:
        return (
            f"the error is {judgement.error:.2g} of an output's magnitude, and no limit bounds it; "
            "give `check` real `data`, and `max_error` or `max_accuracy_drop`"
        )
    return None


def distant_ranges(inputs: Mapping[str, Path]) -> Iterator[str]:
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


def likely_fix(judgement: Judgement, interface: Interface, *, miscalibrated: bool, tuned: bool) -> str:
    failure, quantized = judgement.failures[0], is_quantized(interface)
    if failure.kind == "max_size":
        return f"try a {'smaller ' * quantized}`quantization` mode, or `auto`, or raise the limit"
    if failure.kind == "max_arena":
        return "try int8 with `io: int8`, smaller inputs or narrower early layers, or raise the limit"
    shapes = (port.shape or () for signature in interface.signatures for port in signature.inputs)
    has_made_up_sizes = set(judgement.samples) <= {"random"} and any(None in shape[1:] for shape in shapes)
    if has_made_up_sizes and not quantized and failure.kind in ("mismatch", "rounding"):
        pin = "if the model takes only certain sizes, give them under `source.inputs`"
        return f"{pin}; or else {_FIND_THE_CHANGE}"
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


def _source_misses(judgement: Judgement) -> bool:
    return any(gate.failure.kind == "min_accuracy" and gate.limit < 0 for gate in judgement.gates)
