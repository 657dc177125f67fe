"""An unknown batch becomes 1: always for the need `static_batch`, and for `static_loops` if a loop needs it.

Before: x [?, 12, 4] -> While, collecting [?, 8] in a tensor list
After:  x [1, 12, 4] -> While, collecting [1, 8]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Node
from modelbuild_tf.program import EntryGraph


@dataclass(frozen=True)
class StaticBatch(Repair[Sequence[EntryGraph], tuple[str, Node]]):
    """Each place is an input's name and its Placeholder. Shapes must be inferred again afterwards."""

    name = "static_batch"

    reason: str

    def find(self, signatures: Sequence[EntryGraph]) -> list[tuple[str, Node]]:
        inputs = (port for signature in signatures for port in signature.inputs.items())
        return [
            (name, node) for name, node in inputs if (shape := node.output.shape).rank and shape[0] is None
        ]

    def rewrite(self, signatures: Sequence[EntryGraph], inputs: Sequence[tuple[str, Node]]) -> str:
        for _, node in inputs:
            shape = [1, *node.output.shape[1:]]
            node.set(shape=shape, _output_shapes=[shape])
        return f"pinned the batch of {listed(name for name, _ in inputs)} to 1, because {self.reason}"
