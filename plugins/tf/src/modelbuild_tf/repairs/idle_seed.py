"""A Keras 3 RNN with dropout advances its seed on every call, even when it drops nothing.

That would make state, with a random first value, of a variable that no result depends on.

Before: seed -> seed + [0, 1] -> AssignVariableOp(seed)
After:  nothing
"""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Node
from modelbuild_tf.lowering.idle_state import drop_variables, idle_variables
from modelbuild_tf.program import Program


class IdleSeed(Repair[Program, Node]):
    name = "idle_seed"

    def find(self, program: Program) -> list[Node]:
        return idle_variables(program, ["seed_generator_state"])

    def rewrite(self, program: Program, seeds: Sequence[Node]) -> str:
        drop_variables(program, seeds)
        return f"removed {listed((seed.name for seed in seeds), 3)}, which no result depends on"
