"""Cuts a range where the activation function that follows is flat.

x in [-48, 45] -> HARD_SWISH     becomes     x in [-3, 45], as all below -3 gives 0
"""

from __future__ import annotations

import dataclasses

from modelbuild_quant.lite.curves import used_range
from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.refine.refinement import Proposal, Refinement

_WORTHWHILE = 0.9


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    draft, flow = variant.draft, Dataflow(variant.draft.model)
    cut, layers = {}, []
    for index, op in flow.makers.items():
        if bounds := draft.ranges.get(flow.name(index)):
            low, high = used_range(flow, index, *bounds)
            if 0 < high - low < _WORTHWHILE * (bounds[1] - bounds[0]):
                cut[flow.name(index)] = low, high
                layers.append(flow.key(op))
    if not cut:
        return None
    return Proposal(
        bench.maker.make(variant.scheme, dataclasses.replace(draft, ranges=draft.ranges | cut)), layers
    )


CUT_FLAT_RANGES = Refinement("cut_flat_ranges", ("int8",), _propose)
