"""Keeps in float the few layers that destroy the model, such as a logarithm of raw powers."""

from __future__ import annotations

import dataclasses

from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.editing import stored_bytes
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.refine.refinement import Proposal, Refinement
from modelbuild_tflite.toolkit import flatbuffer

#: A layer destroys the model if it alone moves the outputs by this share of their size.
_DESTROYS = 0.15
_MOST_LAYERS = 8
#: With more of the weights in float, it would be another mode. `auto` weighs that against the limits.
_MOST_WEIGHTS = 0.25


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    effects = bench.effects(variant)
    least = max(_DESTROYS, max(effects.values(), default=0) / 4)
    worst = sorted((key for key in effects if effects[key] >= least), key=lambda key: -effects[key])
    worst = worst[:_MOST_LAYERS]
    flow = Dataflow(variant.draft.model)
    sizes = [
        (flow.key(op) in worst, stored_bytes(flow.model, tensor))
        for op in flow.ops
        for tensor in flatbuffer.tensors_at(flow.subgraph, op.inputs)
    ]
    too_large = sum(size for spared, size in sizes if spared) > max(
        _MOST_WEIGHTS * sum(size for _, size in sizes), 4096
    )
    if not worst or too_large or len(worst) == len(effects):
        return None
    mode = variant.scheme.mode
    reasons = {key: f"in {mode}, it alone moves the model's outputs by {effects[key]:.0%}" for key in worst}
    draft = dataclasses.replace(variant.draft, spared={**variant.draft.spared, **reasons})
    return Proposal(bench.maker.make(variant.scheme, draft), worst)


KEEP_FLOAT = Refinement("keep_float", ("int8", "int16x8"), _propose, leaves=0.5)
