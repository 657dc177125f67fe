"""Operators that PyTorch's ONNX exporter lacks, or gets wrong for some arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch.export import ExportedProgram
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx

from modelbuild_formats import Repair, listed
from modelbuild_torch.program import nodes, replace
from modelbuild_torch.repairs.decompositions import DECOMPOSITIONS, NotApplicable


@dataclass(frozen=True)
class MissingOperator(Repair[ExportedProgram, Node]):
    """Traces the operator's entry in `DECOMPOSITIONS`, and puts that graph in its place.

    Before: adaptive_max_pool2d(x, [1, 1])
    After:  amax(amax(x, -2, keepdim=True), -1, keepdim=True)
    """

    name = "missing_operator"

    def find(self, subject: ExportedProgram) -> list[Node]:
        return [node for node in nodes(subject) if node.target in DECOMPOSITIONS]

    def rewrite(self, subject: ExportedProgram, places: Sequence[Node]) -> str | None:
        written = set()
        for node in places:
            try:
                _splice(subject, node, _traced(node))
            except NotApplicable:
                continue
            written.add(node.target.overloadpacket.__name__)
        return f"wrote {listed(sorted(written))} with other operators" if written else None


def _traced(node: Node) -> Graph:
    operands = node.all_input_nodes

    def call(*values: Any) -> Any:
        given = dict(zip(operands, values, strict=True))
        arguments, keys = map_arg((node.args, node.kwargs), given.__getitem__)
        return DECOMPOSITIONS[node.target](*arguments, **keys)

    with operands[0].meta["val"].fake_mode:
        graph = make_fx(call, pre_dispatch=True)(*(each.meta["val"] for each in operands)).graph
    graph.eliminate_dead_code()
    return graph


def _splice(program: ExportedProgram, node: Node, graph: Graph) -> None:
    results = graph.output_node().args[0]
    is_tuple = isinstance(results, Sequence)
    items = [user for user in node.users if is_tuple and user.target is operator.getitem and user.users]
    if any(item.args[1] >= len(results) for item in items):
        raise NotApplicable
    for new in graph.nodes:
        new.meta["nn_module_stack"] = node.meta.get("nn_module_stack", {})
    operands = dict(zip(graph.find_nodes(op="placeholder"), node.all_input_nodes, strict=True))
    with node.graph.inserting_before(node):
        copied = node.graph.graph_copy(graph, operands)
    if not is_tuple:
        replace(program, node, copied)
        return
    for item in items:
        replace(program, item, copied[item.args[1]])
    for unused in (*node.users, node):
        node.graph.erase_node(unused)
    node.graph.owning_module.recompile()
