"""A SavedModel that tfmot pruned, and that was not stripped, masks its weights again on every call.

That would make state of all the weights, which no runtime could then treat as constants.

Before: AssignVariableOp(kernel, kernel * mask), then Conv2D <- kernel
After:  Conv2D <- Const(kernel * mask)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_formats import Repair, counted
from modelbuild_tf.graph import Node, constant
from modelbuild_tf.lowering.freezing import freeze_reads, writes
from modelbuild_tf.lowering.idle_state import drop_variables
from modelbuild_tf.lowering.simplification import simplify
from modelbuild_tf.program import Program


class PruningMasks(Repair[Program, tuple[Node, NDArray[Any]]]):
    """Each place is a variable and its mask."""

    name = "pruning_masks"

    def find(self, program: Program) -> list[tuple[Node, NDArray[Any]]]:
        masks: dict[Node, set[Node | None]] = {}
        for writer, variable in (
            write for graph in program.graphs if program.state for write in writes(graph)
        ):
            masks.setdefault(variable, set()).add(writer and _mask(writer, variable))
        return [
            (variable, mask.array)
            for variable, (mask, *others) in masks.items()
            if mask and not others and variable in program.state
        ]

    def rewrite(self, program: Program, masked: Sequence[tuple[Node, NDArray[Any]]]) -> str:
        weights = {
            variable: constant(variable.name, program.state[variable] * mask) for variable, mask in masked
        }
        drop_variables(program, weights)
        for graph in program.graphs:
            freeze_reads(graph, weights)
            simplify(graph)
        return f"applied {counted(len(masked), 'pruning mask')} once, in place of on every call"


def _mask(write: Node, variable: Node) -> Node | None:
    """The constant of zeros and ones that this node multiplies the variable by, if that is all it does."""
    if write.op != "AssignVariableOp" or (product := write.inputs[1].node).op != "Mul":
        return None
    read, mask = (value.node for value in product.inputs)
    is_own = read.op == "ReadVariableOp" and read.inputs[0].node is variable
    is_mask = mask.op == "Const" and "mask" in mask.name and np.isin(mask.array, (0, 1)).all()
    return mask if is_own and is_mask else None
