"""Variables that calls write, although no result depends on them."""

from __future__ import annotations

from collections.abc import Collection

from modelbuild_tf.graph import Graph, Node
from modelbuild_tf.graph.ops import has_effect
from modelbuild_tf.program import Program

_ASSIGNMENTS = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")


def idle_variables(program: Program, names: Collection[str]) -> list[Node]:
    """Those of the state that have one of `names` in their own."""
    suspects = [variable for variable in program.state if any(name in variable.name for name in names)]
    used = [_used(graph, set(suspects)) for graph in program.graphs] if suspects else []
    # A variable that does matter may be assigned from one that seemed idle.
    while matter := {variable for variable in suspects if any(variable in nodes for nodes in used)}:
        suspects = [variable for variable in suspects if variable not in matter]
        used = [_used(graph, set(suspects)) for graph in program.graphs]
    return suspects


def drop_variables(program: Program, variables: Collection[Node]) -> None:
    for node in program.nodes():
        if _assigns(node, variables):
            node.forward()
    for variable in variables:
        del program.state[variable]


def _assigns(node: Node, variables: Collection[Node]) -> bool:
    return node.op in _ASSIGNMENTS and node.inputs[0].node in variables


def _used(graph: Graph, suspects: set[Node]) -> set[Node]:
    """The nodes whose values reach a result, or any effect but the next value of a suspect."""
    effects = (node for node in graph.nodes() if has_effect(node) and not _assigns(node, suspects))
    pending, reached = [*effects, *(value.node for value in graph.results)], set()
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += [value.node for value in node.inputs]
    return reached
