"""Writes squares as products, which have integer kernels."""

from __future__ import annotations

import math
from typing import Any

from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.ranges import Ranges


def square_by_multiplying(flow: Dataflow, op: Any, ranges: Ranges) -> None:
    """Rewrite the op if it is a SQUARE or a SQUARED_DIFFERENCE, and add to the ranges."""
    name = flow.op_name(op)
    if name not in ("SQUARE", "SQUARED_DIFFERENCE") or flow.name(result := op.outputs[0]) not in ranges:
        return
    if name == "SQUARE":
        flow.replace(op, [flow.arithmetic("MUL", op.inputs * 2, result)])
        return
    difference, most = flow.add_activation(op, result), math.sqrt(ranges[flow.name(result)][1])
    ranges[flow.name(difference)] = -most, most
    subtraction = flow.arithmetic("SUB", op.inputs, difference)
    flow.replace(op, [subtraction, flow.arithmetic("MUL", [difference] * 2, result)])
