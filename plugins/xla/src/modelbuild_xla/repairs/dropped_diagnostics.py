"""Removes printing and assertions, which XLA does not run and whose strings it cannot even compile.

Before: PrintV2(StringFormat(x)), Assert(ok, ...), Print(x, ...)
After:  NoOp,                     NoOp,            Identity(x)
"""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild_formats import Repair, listed
from modelbuild_tf.toolkit import Graph, Node
from modelbuild_xla.repairs import DROPPED_DIAGNOSTICS


class DroppedDiagnostics(Repair[Sequence[Graph], Node]):
    name = DROPPED_DIAGNOSTICS

    def find(self, graphs: Sequence[Graph]) -> list[Node]:
        return [
            node for graph in graphs for node in graph.walk() if node.op in ("Assert", "Print", "PrintV2")
        ]

    def rewrite(self, graphs: Sequence[Graph], nodes: Sequence[Node]) -> str:
        for node in nodes:
            node.forward(*node.inputs[:1] if node.op == "Print" else ())
        return f"XLA neither prints nor asserts: removed {listed((node.name for node in nodes), 3)}"
