"""The ops between a transformer's dense layers, and how to keep a region of them out of int8."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

from modelbuild_quant.lite import int16x8
from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.kernels import KEEP_SCALE
from modelbuild_quant.lite.squares import square_by_multiplying
from modelbuild_quant.lite.variant import Draft, Variant
from modelbuild_tflite.toolkit import flatbuffer

_BETWEEN_LAYERS = (KEEP_SCALE - {"GATHER"}) | {
    "ADD", "BATCH_MATMUL", "DIV", "GELU", "MEAN", "MUL", "NEG", "POW", "RSQRT", "SOFTMAX", "SQRT", "SQUARE",
    "SQUARED_DIFFERENCE", "SUB", "SUM",
}  # fmt: skip


def spare_regions(variant: Variant, seeds: Collection[str], reason: str) -> Draft | None:
    """A draft in which all that is connected to ops of these types, up to the next layers, is not int8.

    They compute in float or, for hardware that has none, in int16.
    """
    draft, in_int16 = variant.draft, variant.scheme.is_integer_only
    flow = Dataflow(draft.model)
    starts = [
        op for op in flow.ops if flow.op_name(op) in seeds and op.outputs[0] not in flow.subgraph.outputs
    ]
    keys = {flow.key(op) for op in _connected(flow, starts)} - variant.reasons.keys()
    if keys and in_int16:
        flow, ranges = Dataflow(flatbuffer.clone(draft.model)), dict(draft.ranges)
        for op in (op for op in flow.ops if flow.key(op) in keys):
            square_by_multiplying(flow, op, ranges)
        ops = flow.subgraph.operators
        keys -= {flow.key(op) for op in ops if not int16x8.has_kernel(flow.model, flow.subgraph, op)}
        draft = dataclasses.replace(draft, model=flow.model, ranges=ranges)
    return draft.sparing(dict.fromkeys(sorted(keys), reason), in_int16) if keys else None


def _connected(flow: Dataflow, starts: Iterable[Any]) -> list[Any]:
    pending, found = list(starts), dict[int, Any]()
    while pending:
        name = flow.op_name(op := pending.pop())
        has_weights = name == "BATCH_MATMUL" and not all(map(flow.is_activation, op.inputs))
        if id(op) not in found and name in _BETWEEN_LAYERS and not has_weights:
            found[id(op)] = op
            for index in filter(flow.is_activation, op.inputs + op.outputs):
                pending += [*flow.readers[index], *([flow.makers[index]] if index in flow.makers else [])]
    return list(found.values())
