"""Activation functions of the form `x * gate(x)`: SiLU, hard swish, mish.

A channel can pass through one at any scale `s`, if the gate is given the value that it had before:

    y * s = (x * s) * gate((x * s) * (1 / s))
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from modelbuild_quant.lite.curves import exits, follow, used_range
from modelbuild_quant.lite.dataflow import Array, Dataflow, fused_activation
from modelbuild_quant.lite.ranges import Ranges

#: `1 / s` must be a multiple of one over this, to be exact in int8.
STEPS = 255


@dataclass(frozen=True)
class Gate:
    #: The tensor `x`.
    operand: int
    #: The MUL that gives the result, or the HARD_SWISH.
    product: Any
    #: The other ops that compute the gate.
    ops: tuple[Any, ...]

    @classmethod
    def after(cls, flow: Dataflow, index: int) -> Gate | None:
        readers = flow.readers[index]
        if index in flow.subgraph.outputs:
            return None
        if [flow.op_name(op) for op in readers] == ["HARD_SWISH"]:
            return cls(index, readers[0], ())
        chain = follow(flow, index, np.zeros(1))
        for product in (op for op in readers if flow.op_name(op) == "MUL" and fused_activation(op) == "NONE"):
            if (
                product.outputs[0] in chain
                and len(others := set(product.inputs) & chain.keys() - {index}) == 1
            ):
                ops = flow.ops_for(others, [index])
                inner = {
                    each: chain[each] for each in (index, *product.outputs, *(op.outputs[0] for op in ops))
                }
                if exits(flow, inner) == product.outputs:
                    return cls(index, product, tuple(ops))
        return None

    @property
    def gain(self) -> float:
        """How much larger its result is after `unscale`, which the layer before has to make up for."""
        return 1.0 if self.ops else 2.0

    def unscale(self, flow: Dataflow, inverses: Array, bounds: tuple[float, float]) -> Ranges:
        """Multiply the gate's input, whose range was `bounds`, by these. Returns the new tensors' ranges."""
        x, product = self.operand, self.product
        plain = flow.add_activation(product, x)
        if self.ops:
            constant = flow.add_constant(product, inverses.astype(np.float32))
            flow.replace(self.ops[0], [flow.arithmetic("MUL", [x, constant], plain), self.ops[0]])
            for op in self.ops:
                op.inputs = [plain if index == x else index for index in op.inputs]
            gate = Dataflow(flow.model)
            return {flow.name(plain): used_range(gate, plain, *bounds)}
        # hard_swish(x) = x / 2 * (clip(x / 3, -1, 1) + 1)
        thirds = flow.add_constant(product, (inverses * self.gain / 3).astype(np.float32))
        one, doubled = flow.add_constant(product, np.ones(1, np.float32)), flow.add_activation(product, x)
        ops = [
            flow.arithmetic("MUL", [x, thirds], plain, "RELU_N1_TO_1"),
            flow.arithmetic("ADD", [plain, one], doubled),
            flow.arithmetic("MUL", [x, doubled], product.outputs[0]),
        ]
        flow.replace(product, ops)
        # With steps of 1/127, the addition is exact.
        return {flow.name(plain): (-1, 128 / 127), flow.name(doubled): (0, 255 / 127)}
