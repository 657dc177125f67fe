"""Keeps attention and GELU out of int8.

Over hundreds of tokens, most attention weights are below int8's first step. After GELU, a few tokens have
values far above the rest, which `smooth.py` can only even out if they arrive unrounded.
"""

from __future__ import annotations

from modelbuild_quant.lite.regions import spare_regions
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.refine.refinement import Proposal, Refinement

_REASON = "part of attention or of a GELU, whose small values int8 would lose"


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    if all(layer.op != "BATCH_MATMUL" for layer in variant.source.layers.values()):
        return None
    draft = spare_regions(variant, ("SOFTMAX", "GELU"), _REASON)
    if draft is None:
        return None
    return Proposal(bench.maker.make(variant.scheme, draft), draft.spared.keys() - variant.draft.spared)


SPARE_ATTENTION = Refinement("spare_attention", ("int8",), _propose, leaves=0.85)
