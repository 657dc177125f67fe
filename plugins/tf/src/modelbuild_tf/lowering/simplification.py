"""Removes what computes nothing: identities, waits for pure nodes, and unused function arguments."""

from __future__ import annotations

from modelbuild_tf.graph import Graph, Node, Value, with_inputs
from modelbuild_tf.graph.nodes import SHAPES, op_def
from modelbuild_tf.graph.ops import BRANCHES, CALLS, LOOPS, has_effect, is_ordered, operands

_IDENTITIES = {
    "Identity",
    "IdentityN",
    "StopGradient",
    "PreventGradient",
    "PlaceholderWithDefault",
    "Snapshot",
}
_STATELESS = {
    "While": "StatelessWhile",
    "If": "StatelessIf",
    "Case": "StatelessCase",
    "StatefulPartitionedCall": "PartitionedCall",
}


def simplify(graph: Graph) -> None:
    for part in list(graph.graphs()):
        _shorten_waits(part)
        _skip_identities(part)
        for node in part.nodes():
            if node.bodies:
                _drop_unused_operands(node, part)
                if not any(op_def(inner.op).is_stateful for body in node.graphs for inner in body.nodes()):
                    node.op = _STATELESS.get(node.op, node.op)


def _shorten_waits(graph: Graph) -> None:
    """Only nodes whose time of running matters wait, and only for others of their kind."""
    nodes = graph.nodes()
    graph.effects = [node for node in nodes if has_effect(node)]
    predecessors = {node: node.predecessors for node in nodes}
    for node in nodes:
        node.after = []
    live = set(graph.nodes())
    # For each node, the nearest ordered nodes that it comes after, or else itself.
    latest: dict[Node, dict[Node, None]] = {}
    for node in nodes:
        earlier = {found: None for predecessor in predecessors[node] for found in latest[predecessor]}
        if node in live and is_ordered(node):
            node.after = [found for found in earlier if found not in node.predecessors]
            earlier = {node: None}
        latest[node] = earlier


def _skip_identities(graph: Graph) -> None:
    sources: dict[Value, Value] = {}
    for node in graph.nodes():
        if node.op in _IDENTITIES and "_XlaSharding" not in node.attrs:
            for port, value in enumerate(node.inputs):
                sources[Value(node, port)] = source = sources.get(value, value)
                _inherit_shape(source, Value(node, port))
    graph.replace(sources)


def _inherit_shape(source: Value, identity: Value) -> None:
    """An identity may know more of the shape than its input does, from `set_shape`."""
    known = identity.shape
    if (
        source.node.inputs
        and known.rank is not None
        and known != source.shape
        and known.is_compatible_with(source.shape)
    ):
        shapes = [
            value.shape.merge_with(known) if value == source else value.shape for value in source.node.outputs
        ]
        source.node.set(_output_shapes=shapes)


def _drop_unused_operands(node: Node, graph: Graph) -> None:
    # The op that replaces a function which says what it implements takes all its operands.
    if (passed := operands(node)) is None or "_implements" in node.graphs[0].attrs:
        return
    unused = set(range(len(passed)))
    if node.op == "BatchFunction":
        unused -= set(range(len(node.attrs["Tin"].list.type)))
    for body in node.graphs:
        is_loop_body = node.op in LOOPS and body is node.bodies["body"][0]
        carried = [is_loop_body and value == body.arguments[i].output for i, value in enumerate(body.results)]
        results = [value.node for value, same in zip(body.results, carried, strict=True) if not same]
        used = set(with_inputs([*results, *body.effects]))
        unused -= {index for index, argument in enumerate(body.arguments) if argument in used}
        if is_loop_body:
            unused &= {index for index, same in enumerate(carried) if same}
    if not unused:
        return
    kept = [index for index in range(len(passed)) if index not in unused]
    for body in node.graphs:
        body.arguments = [body.arguments[index] for index in kept]
    dtypes = [passed[index].dtype for index in kept]
    if node.op in LOOPS:
        body, shapes = node.bodies["body"][0], [value.shape for value in node.outputs]
        body.results = [body.results[index] for index in kept]
        moved = {Value(node, index): Value(node, port) for port, index in enumerate(kept)}
        graph.replace(moved | {Value(node, index): passed[index] for index in unused})
        node.set(T=dtypes, output_shapes=[], **{SHAPES: [shapes[index] for index in kept]})
    elif node.op in BRANCHES | CALLS:
        node.set(Tin=dtypes)
    else:
        node.set(Tcaptured=dtypes[len(node.attrs["Tin"].list.type) :])
    passed = operands(node) or []
    node.inputs = node.inputs[: len(node.inputs) - len(passed)] + [passed[index] for index in kept]
