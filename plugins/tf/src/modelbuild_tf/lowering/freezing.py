"""Reads of variables that no call writes become constants, inside functions too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import tensorflow as tf

from modelbuild_tf.graph import Graph, Node, Value, constant
from modelbuild_tf.graph.ops import LOOPS, VARIABLE_READS, operands


def writes(graph: Graph) -> list[tuple[Node | None, Node]]:
    """Each use of a variable's handle but a read, as `_uses` gives it."""
    return [
        (user, variable) for user, variable in _uses(graph, {}) if not user or user.op not in VARIABLE_READS
    ]


def written_variables(graph: Graph) -> set[Node]:
    return {variable for _, variable in writes(graph)}


def freeze_reads(graph: Graph, constants: Mapping[Node, Node]) -> None:
    """`constants` has a Const for each VarHandleOp to freeze."""
    for user, variable in list(_uses(graph, {})):
        if user is not None and variable in constants:
            _read_constant(user, constants[variable].output)


def _uses(graph: Graph, arguments: Mapping[Value, Node]) -> Iterator[tuple[Node | None, Node]]:
    """Each node that takes a variable's handle, or None where one is returned, with the VarHandleOp."""
    handles = dict(arguments)
    for node in graph.nodes():
        if node.op == "VarHandleOp":
            handles[node.output] = node
        passed = node.inputs if node.op in ("Identity", "IdentityN") else operands(node)
        if passed is None:
            yield from ((node, handles[value]) for value in node.inputs if value in handles)
            continue
        variables = {index: handles[value] for index, value in enumerate(passed) if value in handles}
        for body in node.graphs:
            inner = {body.arguments[index].output: variable for index, variable in variables.items()}
            # A loop's body hands each resource on to the next turn.
            yield from (use for use in _uses(body, inner) if use[0] is not None or node.op not in LOOPS)
        if node.op in LOOPS or not node.bodies:
            handles.update({Value(node, index): variable for index, variable in variables.items()})
    yield from ((None, handles[value]) for value in graph.results if value in handles)


def _read_constant(read: Node, value: Value) -> None:
    attrs = read.attrs
    if read.op == "ReadVariableOp":
        read.forward(value)
    elif read.op == "VarIsInitializedOp":
        read.forward(constant(read.name, True).output)
    elif read.op == "VariableShape":
        read.forward(constant(read.name, value.shape.as_list(), tf.as_dtype(attrs["out_type"].type)).output)
    elif read.op == "ResourceGatherNd":
        read.become("GatherNd", [value, read.inputs[1]], Tparams=value.dtype, Tindices=attrs["Tindices"].type)
    else:
        batch_dims = attrs["batch_dims"].i
        inputs = [value, read.inputs[1], constant(f"{read.name}/axis", batch_dims, tf.int32).output]
        types = {"Tparams": value.dtype, "Tindices": attrs["Tindices"].type, "Taxis": tf.int32}
        read.become("GatherV2", inputs, batch_dims=batch_dims, **types)
