"""Attention over a row whose every position is masked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from modelbuild_formats import Repair, counted
from modelbuild_torch.program import nodes, replace

aten = torch.ops.aten


@dataclass(frozen=True)
class MaskedRows(Repair[ExportedProgram, Node]):
    """PyTorch gives zeros for such a row. Its ONNX exporter gives the mean of the values, or NaN.

    Before: scaled_dot_product_attention(q, k, v, mask)
    After:  where(mask.any(-1, keepdim=True), scaled_dot_product_attention(q, k, v, mask), 0)
    """

    name = "masked_rows"

    def find(self, subject: ExportedProgram) -> list[Node]:
        attention = aten.scaled_dot_product_attention.default
        return [node for node in nodes(subject) if node.target is attention and _mask(node) is not None]

    def rewrite(self, subject: ExportedProgram, places: Sequence[Node]) -> str:
        for node in places:
            graph, mask = node.graph, _mask(node)
            assert mask is not None
            with graph.inserting_before(node.next):
                if mask.meta["val"].dtype != torch.bool:
                    mask = graph.call_function(aten.ne.Scalar, (mask, -math.inf))
                attends = graph.call_function(aten.any.dim, (mask, -1, True))
                zeroed = graph.call_function(aten.where.ScalarOther, (attends, node, 0.0))
            replace(subject, node, zeroed)
        return f"a fully masked row gives zeros, as in PyTorch, in {counted(len(places), 'attention layer')}"


def _mask(node: Node) -> Node | None:
    mask = node.args[3] if len(node.args) > 3 else node.kwargs.get("attn_mask")
    return mask if isinstance(mask, Node) else None
