"""An op that XLA has no kernel for is written in terms of ops that it has.

Before: ResizeBicubic(x),                  LookupTableFindV2(table of numbers, x)
After:  a matrix product along each axis,  a binary search in an array
"""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from modelbuild_formats import Repair, listed
from modelbuild_tf.toolkit import EXPANSIONS, Node, Program, evaluate_with_shapes, splice, table_as_array
from modelbuild_xla.repairs import MISSING_KERNEL


class MissingKernel(Repair[Program, Node]):
    name = MISSING_KERNEL

    def find(self, program: Program) -> list[Node]:
        return [*filter(_lacks_kernel, program.nodes()), *filter(_fills_numbers, program.initializers)]

    def rewrite(self, program: Program, nodes: Sequence[Node]) -> str | None:
        done = set()
        for node in nodes:
            if (op := node.op) in EXPANSIONS:
                if splice(node, EXPANSIONS[op]):
                    done.add(op)
            elif table_as_array(node, program):
                done.add("LookupTableFindV2")
        return f"wrote {listed(sorted(done), form='{}')} with ops that XLA has" if done else None


def _lacks_kernel(node: Node) -> bool:
    if node.op == "DenseBincount":
        # Its kernel needs a constant size, and Keras computes one from the values.
        return evaluate_with_shapes(node.inputs[1]) is None
    return node.op in EXPANSIONS


def _fills_numbers(fill: Node) -> bool:
    return all(value.dtype != tf.string for value in fill.inputs)
