"""The upgrade of v1 control flow as a whole, and its refusal."""

from __future__ import annotations

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_tf.graph import Graph, Node
from modelbuild_tf.graph.ops import V1_CONTROL_FLOW
from modelbuild_tf.lowering.conditionals import upgrade_conditionals
from modelbuild_tf.lowering.loops import upgrade_loops
from modelbuild_tf.lowering.tensor_arrays import replace_tensor_arrays


def upgrade_control_flow(graph: Graph, allowed: bool) -> None:
    if not (legacy := _legacy_nodes(graph)):
        replace_tensor_arrays(graph)
        return
    if not allowed:
        hint = "remove `upgrade_legacy: false`, or export the model with control flow v2"
        raise _refusal(legacy, "that `upgrade_legacy: false` leaves as it is", hint, "source.upgrade_legacy")
    replace_tensor_arrays(graph)
    for part in list(graph.graphs()):
        upgrade_loops(part)
    if not any(node.op in ("Enter", "NextIteration") for node in graph.walk()):
        upgrade_conditionals(graph)
    if legacy := _legacy_nodes(graph):
        hint = (
            "choose inputs and outputs outside loops and branches, or export the model with control flow v2"
        )
        raise _refusal(legacy, "that forms no whole loop or conditional", hint, "source")


def _legacy_nodes(graph: Graph) -> list[Node]:
    return [node for node in graph.walk() if node.op in V1_CONTROL_FLOW]


def _refusal(nodes: list[Node], reason: str, hint: str, key: str) -> BuildError:
    message = f"the graph has control flow v1 {reason}: {listed(node.name for node in nodes)}"
    return BuildError(message, hint=hint, code="control_flow_v1", key=key)
