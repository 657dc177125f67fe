"""Finds `log(exp(x) + c)`, the converter's form of softplus and mish, where integers would ruin it."""

from __future__ import annotations

from collections.abc import Iterator

from modelbuild_quant.lite.float_model import layer_key
from modelbuild_quant.lite.ranges import Ranges, range_of
from modelbuild_tflite.toolkit import Model, flatbuffer

#: The logarithm of the least value is far off unless that is this many steps.
_FEWEST_STEPS = 4


def steep_softplus(model: Model, ranges: Ranges, steps: int) -> Iterator[str]:
    """The layer keys of the three ops, where a scale of so many steps cannot hold both ends of the sum."""
    for subgraph in model.subgraphs:
        makers = {
            (flatbuffer.op_name(model, op), index): op for op in subgraph.operators for index in op.outputs
        }
        for log in (op for (name, _), op in makers.items() if name == "LOG"):
            add = makers.get(("ADD", log.inputs[0]))
            powers = [makers["EXP", index] for index in add.inputs if ("EXP", index) in makers] if add else []
            low, high = range_of(model, subgraph.tensors[log.inputs[0]], ranges) or (1, 1)
            if powers and low < _FEWEST_STEPS * high / steps:
                yield from (layer_key(subgraph, op) for op in (*powers, add, log))
