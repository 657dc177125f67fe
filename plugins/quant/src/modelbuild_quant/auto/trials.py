"""Tries variants on the tuning samples, remembers how each did, and ships the best."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from modelbuild import BuildError, CheckError, Context, size_text
from modelbuild_check import Check
from modelbuild_check.toolkit import Judgement, judge
from modelbuild_formats import read_calls, read_header
from modelbuild_quant.lite.dataflow import WEIGHTED, Dataflow
from modelbuild_quant.lite.runnable import runnable_part
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.refine.refiner import Refiner
from modelbuild_quant.scheme import REFINED_MODES, Scheme
from modelbuild_tflite import Export
from modelbuild_tflite.toolkit import Footprint, flatbuffer, footprint, run_calls


class Margin(NamedTuple):
    """The verdict comes from other samples, on which a variant that only just passed would often fail."""

    #: The share of `max_error` that a variant may use.
    error: float
    #: The same when samples are few, and their largest error says less about that of others.
    error_on_few: float
    #: How far its accuracy must be above the limit.
    standard_errors: float


MODE_MARGIN = Margin(0.85, 0.85, 1.7)
#: Wider, because a search for the fewest layers to spare always ends close to the limit.
SPARING_MARGIN = Margin(0.7, 0.5, 2.4)
_FEW_SAMPLES = 32
_MOST_SHRINKAGE = 0.9


class OutOfTrials(Exception):
    """`max_trials` is used up."""


@dataclass(frozen=True)
class Trial:
    scheme: Scheme
    size: int
    #: None if the variant was too large to be worth running.
    verdict: Judgement | None
    #: Whether it met the limits on error and accuracy, with room to spare.
    is_accurate: bool
    #: The quantized layers that may be spared, from the one that harms the outputs most.
    lossy_layers: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.verdict is not None and self.verdict.passed

    @property
    def error(self) -> float:
        return math.inf if self.verdict is None else self.verdict.error

    def to_json(self) -> dict[str, Any]:
        summary = self.verdict.summary if self.verdict else "not run: too large to be chosen"
        passed = self.passed if self.verdict else None
        return {"recipe": _recipe(self.scheme), "bytes": self.size, "passed": passed, "summary": summary}


@dataclass
class Trials:
    refiner: Refiner
    limits: Check
    export: Export | None
    most: int
    context: Context
    _done: list[Trial] = field(default_factory=list)
    _best: tuple[Trial, Variant] | None = None

    def __post_init__(self) -> None:
        model = self.refiner.maker.source.model
        unchecked = read_header(self.context.inputs["reference"]).get("unchecked")
        if unchecked or runnable_part(model) is not model:
            reason = unchecked or "it has Flex or custom ops"
            raise BuildError(
                f"`auto` has to run and compare the model, and cannot: {reason}",
                hint="choose a mode, such as `dynamic`",
                code="cannot_search",
                key="quantization",
            )

    def could_win(self, size: int) -> bool:
        """Whether a variant of this size would be chosen, if it were accurate enough."""
        if self._best is None:
            return True
        best, _ = self._best
        if not best.passed:
            return True  # It may at least be the nearest miss.
        if self.limits.max_size and size > self.limits.max_size.bytes:
            return False
        return size < best.size or not (best.is_accurate and self.limits.has_quality_limit)

    def run(self, scheme: Scheme, margin: Margin) -> Trial:
        if known := next((trial for trial in self._done if trial.scheme == scheme), None):
            return known
        if len(self._done) == self.most:
            raise OutOfTrials
        self.context.progress(f"trial {len(self._done) + 1} of at most {self.most}: {_describe(scheme)}")
        variant, verdict = self.refiner.maker.plain(scheme), None
        size = len(flatbuffer.to_bytes(variant.model))
        # Neither refining nor the export takes much away.
        if self.could_win(int(size * _MOST_SHRINKAGE)):
            variant = self.refiner.refine(variant)
            exported = self._footprint(variant)
            size = exported.size
            verdict = self._judge(variant, exported) if self.could_win(size) else None
        is_accurate = verdict is not None and self._is_accurate(verdict, margin)
        trial = Trial(
            scheme, size, verdict, is_accurate, _by_effect(variant) if verdict and not is_accurate else ()
        )
        self._done.append(trial)
        if verdict and (self._best is None or self._rank(trial) < self._rank(self._best[0])):
            self._best = trial, variant
        return trial

    def conclude(self) -> None:
        """Write the best variant as the stage's output, or fail with the nearest miss."""
        assert self._best is not None
        best, variant = self._best
        assert best.verdict is not None
        recipe = _recipe(best.scheme)
        auto = {"recipe": recipe, "trials": [trial.to_json() for trial in self._done]}
        pin = f"`quantization: {_flow_yaml(recipe)}`"
        if best.scheme.mode in REFINED_MODES and "samples" in self.context.inputs:
            pin += ", with the same `calibration`"
        if not best.passed:
            self.context.record("quantization", {"mode": "auto", "auto": auto})
            missed = "; ".join(failure.message for failure in best.verdict.failures)
            raise CheckError(
                f"`auto` found nothing within the limits in {len(self._done)} trials. "
                f"The nearest miss is {_describe(best.scheme)}, at {size_text(best.size)}: {missed}",
                hint=f"loosen the limits, or pin that variant with {pin}",
                code="nothing_fits",
                key="check",
            )
        variant.write(self.context, auto=auto)
        share = best.size / self.refiner.maker.source.size
        self.context.remark(
            f"`auto` chose {_describe(best.scheme)} in {len(self._done)} trials, "
            f"at {share:.2f} of the float size. To pin it, write {pin}"
        )
        self.context.remark(f"`auto` tuned on {best.verdict.samples_text}, which the check leaves out")

    def _footprint(self, variant: Variant) -> Footprint:
        if self.export is None:
            return Footprint(len(flatbuffer.to_bytes(variant.model)), None)
        return footprint(variant.model, variant.interface, self.export, self.context.inputs)

    def _judge(self, variant: Variant, exported: Footprint) -> Judgement:
        samples, reference = self.context.inputs["tuning"], self.context.inputs["reference"]
        interface = variant.interface
        results = run_calls(flatbuffer.to_bytes(variant.model), interface, read_calls(samples))
        return judge(
            self.limits,
            samples,
            reference,
            results,
            interface=interface,
            size=exported.size,
            arena=exported.arena,
        )

    def _is_accurate(self, verdict: Judgement, margin: Margin) -> bool:
        limits = self.limits
        if any(failure.kind not in ("max_size", "max_arena") for failure in verdict.failures):
            return False
        count = max(read_header(self.context.inputs["tuning"])["signatures"].values())
        share = margin.error_on_few if count < _FEW_SAMPLES else margin.error
        if limits.max_error is not None and verdict.error > share * limits.max_error:
            return False
        if limits.min_cosine is not None and 1 - (verdict.cosine or 0) > margin.error * (
            1 - limits.min_cosine
        ):
            return False
        if not limits.has_accuracy_limit or limits.metric or verdict.agreement is None:
            return True
        assert verdict.accuracy is not None and verdict.reference_accuracy is not None
        # Only the samples whose class changed can move the accuracy, each by one either way.
        cautious = verdict.accuracy - margin.standard_errors * math.sqrt((1 - verdict.agreement) / count)
        drop = math.inf if limits.max_accuracy_drop is None else limits.max_accuracy_drop
        return cautious >= max(limits.min_accuracy or 0, verdict.reference_accuracy - drop)

    def _rank(self, trial: Trial) -> tuple[int, float, int]:
        """Lower is better."""
        assert trial.verdict is not None
        if not trial.passed:
            return 2, trial.verdict.miss, trial.size
        if trial.is_accurate and self.limits.has_quality_limit:
            return 0, 0, trial.size
        # With only a size to meet, or no room to spare, the most faithful that fits is the best.
        return 1, trial.error, trial.size


def _by_effect(variant: Variant) -> tuple[str, ...]:
    """All but the most harmless layer with weights, since with that spared too the mode would be a lie."""
    flow, layers = Dataflow(variant.draft.model), variant.source.layers
    blame = {
        key: error for key, error in (variant.own_errors | dict(variant.effects)).items() if key in layers
    }
    keys = sorted(blame, key=lambda key: -blame[key])
    weighted = {flow.key(op) for op in flow.ops if flow.op_name(op) in WEIGHTED}
    last = [key for key in keys if key in weighted][-1:] or keys[-1:]
    return tuple(layers[key].name for key in keys if key not in last)


def _recipe(scheme: Scheme) -> dict[str, Any]:
    return {"mode": scheme.mode} | scheme.changed_keys()


def _describe(scheme: Scheme) -> str:
    count = len(scheme.layers)
    return scheme.mode + (f" with {count} layer{'s' * (count != 1)} at higher precision" if count else "")


def _flow_yaml(recipe: dict[str, Any]) -> str:
    mode = f"mode: {recipe['mode']}"
    others = [
        f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in recipe.items() if key != "mode"
    ]
    return "{" + ", ".join([mode, *others]) + "}"
