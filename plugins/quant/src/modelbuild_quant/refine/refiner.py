"""Quantizes a model, then tries each refinement in turn and keeps those that help."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from modelbuild import Context
from modelbuild_quant.lite.all_integer import require_integer
from modelbuild_quant.lite.making import VariantMaker
from modelbuild_quant.lite.runnable import runnable_part
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.measure.samples import Samples
from modelbuild_quant.outcome import Step
from modelbuild_quant.refine.attention import SPARE_ATTENTION
from modelbuild_quant.refine.biases import CORRECT_BIASES
from modelbuild_quant.refine.equalize import EQUALIZE_CHANNELS
from modelbuild_quant.refine.flat_ranges import CUT_FLAT_RANGES
from modelbuild_quant.refine.keep_float import KEEP_FLOAT
from modelbuild_quant.refine.least_error import LEAST_ERROR_RANGES
from modelbuild_quant.refine.normalizations import SPARE_NORMALIZATIONS
from modelbuild_quant.refine.refinement import Refinement
from modelbuild_quant.refine.round_by_data import ROUND_BY_DATA
from modelbuild_quant.refine.skips import EQUALIZE_SKIPS
from modelbuild_quant.refine.smooth import SMOOTH_OUTLIERS
from modelbuild_quant.scheme import REFINED_MODES, Runtime

#: These change the draft, which is then quantized anew.
_OF_DRAFTS = (
    SPARE_NORMALIZATIONS,
    SPARE_ATTENTION,
    EQUALIZE_CHANNELS,
    EQUALIZE_SKIPS,
    SMOOTH_OUTLIERS,
    CUT_FLAT_RANGES,
    LEAST_ERROR_RANGES,
)
#: These change the quantized weights, and so come last.
_OF_WEIGHTS = (ROUND_BY_DATA, CORRECT_BIASES)
#: With less error than this, more refining is not worth the time that it takes on a large model.
_CLOSE_ENOUGH = 0.035


@dataclass(frozen=True)
class Refiner:
    maker: VariantMaker
    #: None without samples, or if the model cannot run here.
    bench: Bench | None
    context: Context

    @classmethod
    def for_stage(cls, context: Context, runtime: Runtime) -> Refiner:
        maker = VariantMaker.for_stage(context, runtime)
        source = maker.source
        # Without its rounding, a model that was trained with it is not the one to come close to.
        can_measure = (
            "samples" in context.inputs and not source.learned and runnable_part(source.model) is source.model
        )
        samples = Samples.read(context.inputs["samples"], source) if can_measure else None
        return cls(maker, Bench(maker, samples) if samples else None, context)

    def refine(self, variant: Variant) -> Variant:
        """The best that can be made of a plain variant, with the effect of each of its layers."""
        is_required = variant.scheme.require_integer
        if is_required:
            require_integer(variant)
        if self.bench is None or variant.scheme.mode not in REFINED_MODES:
            return variant
        # The order of a sum must not depend on the number of cores.
        with threadpool_limits(1):
            best = _Best(variant, self.bench, self.bench.error(variant))
            for refinement in _OF_DRAFTS + (() if is_required else (KEEP_FLOAT,)):
                self._try(refinement, best)
            effects = self.bench.effects(best.variant)
            # Where float ops mean failure, they are blamed only for what nothing else could mend.
            for refinement in _OF_WEIGHTS + ((KEEP_FLOAT,) if is_required else ()):
                self._try(refinement, best)
        if is_required:
            require_integer(best.variant)
        return dataclasses.replace(best.variant, effects=effects, steps=best.steps)

    def _try(self, refinement: Refinement, best: _Best) -> None:
        scheme = best.variant.scheme
        if not scheme.refine or scheme.mode not in refinement.modes:
            return
        if best.error < _CLOSE_ENOUGH and not self.maker.source.is_small:
            return
        self.context.progress(f"trying {refinement.name}")
        if proposal := refinement.propose(best.variant, best.bench):
            error = best.bench.error(proposal.variant)
            is_kept = error < refinement.leaves * best.error
            best.steps += (Step(refinement.name, is_kept, len(set(proposal.layers)), best.error, error),)
            if is_kept:
                best.variant, best.error = proposal.variant, error


@dataclass
class _Best:
    variant: Variant
    bench: Bench
    error: float
    steps: tuple[Step, ...] = ()
