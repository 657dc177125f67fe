"""Chains of elementwise ops, such as `x * sigmoid(x)`, as functions of one number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from modelbuild_quant.lite.dataflow import Array, Dataflow, fused_activation

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "NONE": lambda x: x,
    "ADD": np.add,
    "DIV": np.divide,
    "ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
    "EXP": np.exp,
    "GELU": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "HARD_SWISH": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LOG": np.log,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "MUL": np.multiply,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_0_TO_1": lambda x: np.clip(x, 0, 1),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "SUB": np.subtract,
    "TANH": np.tanh,
}
#: A curve is flat where it moves by less than this, and by less than half a step of int8.
_FLAT = 0.005
#: Activation functions bend within this distance of zero.
_BENDS = 16


def follow(flow: Dataflow, index: int, values: Array) -> dict[int, Array]:
    """Each tensor that is an elementwise function of this one alone, for these values of it."""
    known, pending = {index: values}, list(flow.readers[index])
    while pending:
        op = pending.pop(0)
        function, activation = _FUNCTIONS.get(flow.op_name(op)), _FUNCTIONS.get(fused_activation(op))
        if not (function and activation) or op.outputs[0] in known:
            continue
        operands = [known[each] if each in known else _scalar(flow, each) for each in op.inputs]
        if all(operand is not None for operand in operands):
            with np.errstate(all="ignore"):
                known[op.outputs[0]] = activation(function(*operands))
            pending += flow.readers[op.outputs[0]]
    return known


def exits(flow: Dataflow, chain: dict[int, Array]) -> list[int]:
    """The tensors of a chain that the rest of the model sees."""
    return [
        index
        for index in chain
        if index in flow.subgraph.outputs
        or any(chain.keys().isdisjoint(op.outputs) for op in flow.readers[index])
    ]


def used_range(flow: Dataflow, index: int, low: float, high: float) -> tuple[float, float]:
    """The part of a tensor's range beyond which all that follows from it is flat."""
    near_zero = np.linspace(-_BENDS, _BENDS, 1025).clip(low, high)
    grid = np.unique(np.concatenate([np.linspace(low, high, 257), near_zero]))
    chain = follow(flow, index, grid)
    curves = [chain[each] for each in exits(flow, chain)]
    if len(chain) == 1 or not curves or not np.isfinite(curves).all():
        return low, high

    def moved(end: int) -> Array:
        return np.flatnonzero(
            np.any([abs(curve - curve[end]) > min(np.ptp(curve) / 510, _FLAT) for curve in curves], axis=0)
        )

    from_low, from_high = moved(0), moved(-1)
    if not (from_low.size and from_high.size):
        return low, high
    return float(grid[from_low[0] - 1]), float(grid[from_high[-1] + 1])


def _scalar(flow: Dataflow, index: int) -> float | None:
    values = flow.constant(index)
    return float(values.item()) if values is not None and values.size == 1 else None
