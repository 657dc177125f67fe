"""Keeps normalizations, and the residual stream that they read, out of int8.

A transformer's stream has channels hundreds of times the size of the others, and variances that span more.
"""

from __future__ import annotations

from modelbuild_quant.lite.regions import spare_regions
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.refine.refinement import Proposal, Refinement

_REASON = "part of a normalization or of what it reads, whose range is too wide for int8"


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    draft = spare_regions(variant, ("RSQRT", "SQRT"), _REASON)
    if draft is None:
        return None
    return Proposal(bench.maker.make(variant.scheme, draft), draft.spared.keys() - variant.draft.spared)


SPARE_NORMALIZATIONS = Refinement("spare_normalizations", ("int8",), _propose, leaves=0.8)
