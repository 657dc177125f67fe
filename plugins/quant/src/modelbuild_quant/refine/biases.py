"""Gives each layer's channels the means that they have in the float model, which rounding shifts."""

from __future__ import annotations

from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.measure.walk import walk
from modelbuild_quant.refine.refinement import Proposal, Refinement
from modelbuild_quant.scheme import REFINED_MODES
from modelbuild_tflite.toolkit import flatbuffer

_CALLS = 32


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    # Rounding by the data has corrected them already, on more samples.
    if variant.is_fitted or variant.source.interface.state:
        return None
    model, layers = flatbuffer.clone(variant.model), []
    for stop in walk(
        variant.draft.model, model, bench.samples.fitting[: None if variant.source.is_small else _CALLS]
    ):
        stop.correct_bias()
        layers.append(stop.key)
    return Proposal(variant.fitted(model), layers) if layers else None


CORRECT_BIASES = Refinement("correct_biases", REFINED_MODES, _propose)
