"""Finds the tensors whose channels can be scaled together without changing what the model computes.

Layers make a group's tensors and layers read them; in between are only ops that a positive factor passes
through. So the factor goes into the weights of the first, and comes out in those of the last.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from modelbuild_quant.lite.dataflow import Dataflow, fused_activation
from modelbuild_quant.lite.gates import Gate

#: These treat each channel of their first input apart, and in proportion.
_PASSING = frozenset({
    "AVERAGE_POOL_2D", "EXPAND_DIMS", "LEAKY_RELU", "MAX_POOL_2D", "PRELU", "RELU", "RELU6", "RESHAPE",
    "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SQUEEZE",
})  # fmt: skip
#: ReLU6 is in proportion as long as no channel is scaled past 6.
_PASSING_ACTIVATIONS = ("NONE", "RELU", "RELU6")


@dataclass(eq=False)
class ChannelGroup:
    tensors: list[int] = field(default_factory=list)
    makers: list[Any] = field(default_factory=list)
    readers: list[Any] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    #: The other ops that give its tensors.
    passing: list[Any] = field(default_factory=list)
    is_weighting: bool = False


def channel_groups(flow: Dataflow) -> list[ChannelGroup]:
    """In a product of features and their weighting, as in squeeze-and-excite, the features' factor passes."""
    return _groups(flow, max)


def weighting_groups(flow: Dataflow) -> list[ChannelGroup]:
    """Those that begin with such a weighting. Its maker is a layer, or else a sigmoid."""
    return [
        replace(group, is_weighting=True)
        for group in _groups(flow, min)
        if len(group.makers) == 1 and not group.gates and any(_is_weighting(flow, op) for op in group.passing)
    ]


def _groups(flow: Dataflow, pick: Callable[..., int]) -> list[ChannelGroup]:
    layers = [op for op in flow.ops if flow.has_own_weights(op)]
    makers = [op for op in layers if fused_activation(op) in _PASSING_ACTIVATIONS]
    gates = [
        gate for op in makers if fused_activation(op) == "NONE" and (gate := Gate.after(flow, op.outputs[0]))
    ]
    links = [(gate.operand, gate.product.outputs[0]) for gate in gates]
    fixed = {*flow.subgraph.inputs, *flow.subgraph.outputs}
    fixed.update(op.outputs[0] for op in layers if op not in makers)
    known = {id(op) for op in layers} | {id(op) for gate in gates for op in (gate.product, *gate.ops)}
    if pick is min:
        sigmoids = [op for op in flow.ops if flow.op_name(op) == "LOGISTIC" and id(op) not in known]
        makers += sigmoids
        known.update(map(id, sigmoids))
        fixed.update(op.inputs[0] for op in sigmoids)
    passing = []
    for op in (op for op in flow.ops if id(op) not in known and flow.op_name(op) != "SHAPE"):
        scaled = _scaled_operands(flow, op, pick)
        fixed.update(set(op.inputs) - set(scaled), () if scaled else op.outputs)
        links += [(index, op.outputs[0]) for index in scaled]
        passing += [op] if scaled else []

    roots: dict[int, int] = {}

    def root(index: int) -> int:
        while index in roots:
            index = roots[index]
        return index

    for one, other in links:
        if root(one) != root(other):
            roots[root(other)] = root(one)
    groups: dict[int, ChannelGroup] = defaultdict(ChannelGroup)
    for index in dict.fromkeys([*(op.outputs[0] for op in makers), *(i for link in links for i in link)]):
        groups[root(index)].tensors.append(index)
    for op in makers:
        groups[root(op.outputs[0])].makers.append(op)
    for op in layers:
        groups[root(op.inputs[0])].readers.append(op)
    for op in passing:
        groups[root(op.outputs[0])].passing.append(op)
    for gate in gates:
        groups[root(gate.operand)].gates.append(gate)
    return [group for group in groups.values() if group.makers and fixed.isdisjoint(group.tensors)]


def _is_weighting(flow: Dataflow, op: Any) -> bool:
    sizes = {abs(int(np.prod(flow.shape(index)))) for index in op.inputs if flow.is_activation(index)}
    return flow.op_name(op) == "MUL" and len(sizes) == 2


def _scaled_operands(flow: Dataflow, op: Any, pick: Callable[..., int]) -> list[int]:
    """The operands whose factor passes to the op's result."""
    name, operands = flow.op_name(op), list(filter(flow.is_activation, op.inputs))
    if not operands or fused_activation(op) not in _PASSING_ACTIVATIONS:
        return []
    if name in ("ADD", "SUB"):
        return operands
    if name == "MUL":
        # Of features and their weighting, the features are the larger, or else not a sigmoid's.
        def rank(index: int) -> tuple[int, bool]:
            is_sigmoid = index in flow.makers and flow.op_name(flow.makers[index]) == "LOGISTIC"
            return abs(int(np.prod(flow.shape(index)))), not is_sigmoid

        return [pick(operands, key=rank)] if len(set(op.inputs)) == 2 else []
    return operands if operands == op.inputs[:1] and _keeps_channels(flow, op, name) else []


def _keeps_channels(flow: Dataflow, op: Any, name: str) -> bool:
    if name in _PASSING:
        return True
    setting = flow.constant(op.inputs[1]) if len(op.inputs) == 2 else None
    if setting is None or not (rank := len(flow.shape(op.inputs[0]))):
        return False
    if name in ("MEAN", "SUM", "REDUCE_MAX"):
        return bool(np.all(setting % rank != rank - 1))
    if name in ("PAD", "MIRROR_PAD"):
        return not setting[-1].any()
    return name == "TRANSPOSE" and bool(setting[-1] % rank == rank - 1)
