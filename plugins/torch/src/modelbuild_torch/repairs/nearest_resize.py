"""Nearest-neighbour resizing by a ratio that is not whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from modelbuild_formats import Repair, counted
from modelbuild_torch.program import nodes, replace

aten = torch.ops.aten
_RESIZES = (aten.upsample_nearest1d.vec, aten.upsample_nearest2d.vec, aten.upsample_nearest3d.vec)


@dataclass(frozen=True)
class NearestResize(Repair[ExportedProgram, Node]):
    """PyTorch multiplies a position by old / new. ONNX divides it by new / old, which rounds otherwise.

    Before: upsample_nearest2d(x, size)
    After:  index_select(x, axis, floor(arange(new) * (old / new))), for each axis
    """

    name = "nearest_resize"

    def find(self, subject: ExportedProgram) -> list[Node]:
        return [
            node
            for node in nodes(subject)
            if node.target in _RESIZES
            and all(isinstance(old, int) and isinstance(new, int) for _, old, new, _ in _axes(node))
            and any(ratio % 1 for *_, ratio in _axes(node))
        ]

    def rewrite(self, subject: ExportedProgram, places: Sequence[Node]) -> str:
        for node in places:
            call, result = node.graph.call_function, node.args[0]
            with node.graph.inserting_before(node):
                for axis, old, new, ratio in _axes(node):
                    positions = call(aten.arange.default, (new,), {"dtype": torch.float32})
                    scaled = call(aten.mul.Tensor, (positions, 1 / ratio))
                    whole = call(aten._to_copy.default, (scaled,), {"dtype": torch.int64})
                    indices = call(aten.clamp_max.default, (whole, old - 1))
                    result = call(aten.index_select.default, (result, axis, indices))
            replace(subject, node, result)
        return f"picked the pixels that PyTorch picks in {counted(len(places), 'resize')}"


def _axes(node: Node) -> Iterator[tuple[int, int, int, float]]:
    """Each resized axis, its old and new length, and their ratio as it was asked for."""
    source, _, factors = node.args
    before, after = source.meta["val"].shape, node.meta["val"].shape
    for axis in range(2, len(after)):
        old, new = before[axis], after[axis]
        yield axis, old, new, factors[axis - 2] if factors else new / old
