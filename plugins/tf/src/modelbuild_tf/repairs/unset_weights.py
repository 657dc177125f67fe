"""`tf.saved_model.save` of a Keras 3 model restores copies of the weights, and never the weights.

Before: signature <- kernel      restore -> Variable_1, whose initializer reads kernel
After:  kernel and Variable_1 have one shared name, so they are one variable
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from modelbuild_formats import Repair, counted, listed
from modelbuild_tf.graph.sessions import producer_name


@dataclass(frozen=True)
class UnsetWeights(Repair[tf.compat.v1.GraphDef, tuple[Any, Any]]):
    """Each place is the NodeDef of a weight, and that of its copy."""

    name = "unset_weights"
    required_because = "loading this SavedModel leaves its variables unset"

    #: The names of the nodes that the signatures use, and of those that loading runs.
    used: set[str]
    restored: set[str]

    def find(self, graph_def: tf.compat.v1.GraphDef) -> list[tuple[Any, Any]]:
        nodes, unset = {node.name: node for node in graph_def.node}, self.used - self.restored
        copies = {}
        for node in graph_def.node:
            if node.op == "AssignVariableOp" and node.input[0] in self.restored:
                read = nodes[producer_name(node.input[1])]
                if read.op == "ReadVariableOp" and read.input[0] in unset:
                    copies[read.input[0]] = nodes[node.input[0]]
        return [(nodes[weight], copy) for weight, copy in copies.items()]

    def problem(self, pairs: Sequence[tuple[Any, Any]]) -> str:
        return f"{self.required_because}: {listed((weight.name for weight, _ in pairs), 3)}"

    def rewrite(self, graph_def: tf.compat.v1.GraphDef, pairs: Sequence[tuple[Any, Any]]) -> str:
        for weight, copy in pairs:
            copy.attr["shared_name"].s = weight.attr["shared_name"].s
        return f"gave {counted(len(pairs), 'variable')} the saved values that loading leaves unset"
