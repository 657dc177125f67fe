"""A Keras 3 RNN with dropout advances its seed on every call, even when it drops nothing.

That would make state, with a random first value, of a variable that no result depends on.

Before: seed -> seed + [0, 1] -> AssignVariableOp(seed)
After:  nothing
"""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Graph, Node
from modelbuild_tf.graph.ops import has_effect
from modelbuild_tf.program import Program

_SEED_NAME = "seed_generator_state"


class IdleSeed(Repair[Program, Node]):
    name = "idle_seed"

    def find(self, program: Program) -> list[Node]:
        seeds = [variable for variable in program.state if _SEED_NAME in variable.name]
        return [seed for seed in seeds if not any(_matters(seed, graph) for graph in program.graphs)]

    def rewrite(self, program: Program, seeds: Sequence[Node]) -> str:
        for node in program.nodes():
            if any(_assigns(node, seed) for seed in seeds):
                node.forward()
        for seed in seeds:
            del program.state[seed]
        return f"removed {listed((seed.name for seed in seeds), 3)}, which no result depends on"


def _assigns(node: Node, variable: Node) -> bool:
    return node.op == "AssignVariableOp" and node.inputs[0].node is variable


def _matters(seed: Node, graph: Graph) -> bool:
    """Whether its value reaches a result, or any effect but its own next value."""
    effects = (node for node in graph.nodes() if has_effect(node) and not _assigns(node, seed))
    pending, reached = [*effects, *(value.node for value in graph.results)], set()
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += [value.node for value in node.inputs]
    return seed in reached
