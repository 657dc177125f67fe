"""From a GraphDef to nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_tf.graph.nodes import Graph, Node, Value, default_attrs, op_def, placeholder
from modelbuild_tf.graph.ops import TABLES, VARIABLES, has_effect
from modelbuild_tf.private import FunctionDef, find_op_def

#: A file's name and a line, by `node@function`.
Locations = Mapping[str, tuple[str, int]]

# Other private attributes are about placement, gradients and tracing, and some name other nodes.
_KEPT_NODE_ATTRS = ("_output_", "_XlaSharding", "_tflite", "_support_")
_KEPT_FUNCTION_ATTRS = ("_implements", "_noinline")


def split_tensor_name(name: str) -> tuple[str, int]:
    """`node:1` as ("node", 1)."""
    node, _, port = name.rpartition(":")
    return (node, int(port)) if node and port.isdecimal() else (name, 0)


class GraphReader:
    """Makes nodes for those parts of a GraphDef that are asked for."""

    def __init__(
        self,
        graph_def: tf.compat.v1.GraphDef,
        locations: Locations | None = None,
        resources: dict[str, Node] | None = None,
    ) -> None:
        """`resources` gathers one node for each variable and table, by its shared name."""
        self._node_defs = {node.name: node for node in graph_def.node}
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._locations = locations or {}
        self._resources = {} if resources is None else resources
        self._calling: list[str] = []
        self._unknown_ops: dict[str, str] = {}

    def read(self, feeds: Mapping[str, Value], fetches: Iterable[str], targets: Iterable[str]) -> Graph:
        """The graph between fed and fetched tensors, without its arguments."""
        given = {split_tensor_name(name): value for name, value in feeds.items()}
        graph = self._link(self._node_defs, given, fetches, targets, function="")
        if self._unknown_ops:
            ops = ", ".join(f"{op} (node `{node}`)" for op, node in sorted(self._unknown_ops.items()))
            raise BuildError(
                f"the model uses ops that TensorFlow does not define: {ops}",
                hint="give their definitions under `source.op_defs`, or choose `source.outputs` before them",
                code="unknown_op",
            )
        return graph

    def _link(
        self,
        node_defs: Mapping[str, Any],
        given: Mapping[tuple[str, int], Value],
        fetches: Iterable[str],
        targets: Iterable[str],
        function: str,
    ) -> Graph:
        nodes: dict[str, Node] = {}
        pending: list[str] = []
        stand_ins = {name: value.node for (name, _), value in given.items()}

        def node_named(name: str) -> Node:
            if name not in node_defs:
                raise _malformed(f"it refers to a node `{name}` that it does not have")
            if name not in nodes:
                nodes[name] = self._node(node_defs[name], function)
                if not (nodes[name].op in TABLES and nodes[name].inputs):  # A table met before is linked.
                    pending.append(name)
            return nodes[name]

        def value_named(name: str) -> Value:
            if function and name.count(":") == 2:
                producer, argument, index = name.split(":")
                return Value(
                    node_named(producer),
                    self._offset(node_defs[producer], nodes[producer], argument) + int(index),
                )
            producer, port = split_tensor_name(name)
            return given.get((producer, port)) or Value(node_named(producer), port)

        graph = Graph([], [value_named(name) for name in fetches], [node_named(name) for name in targets])
        while pending:
            node = nodes[name := pending.pop()]
            for source in node_defs[name].input:
                if source.startswith("^"):
                    node.after.append(stand_ins.get(source[1:]) or node_named(source[1:]))
                else:
                    node.inputs.append(value_named(source))
        if not self._unknown_ops:
            self._complete(nodes.values())
            _refuse_cycles(graph)
        return graph

    def _node(self, node_def: Any, function: str) -> Node:
        op = node_def.op
        node = Node(node_def.name, op, location=self._locations.get(f"{node_def.name}@{function}"))
        if op in self._functions:
            body = self._function(op)
            inputs, outputs = (
                [value.dtype for value in side] for side in (map(Value, body.arguments), body.results)
            )
            node.become("StatefulPartitionedCall", [], Tin=inputs, Tout=outputs)
            node.bodies["f"] = [body]
            return node
        if find_op_def(op) is None:
            self._unknown_ops.setdefault(op, node.name)
            return node
        node.attrs.update(default_attrs(op))
        defined = {attr.name: attr.type for attr in op_def(op).attr}
        for name in sorted(node_def.attr):
            attr = node_def.attr[name]
            if defined.get(name) in ("func", "list(func)"):
                references = [attr.func] if defined[name] == "func" else attr.list.func
                if bodies := [self._function(reference.name) for reference in references if reference.name]:
                    node.bodies[name] = bodies
                    continue
            if name in defined or name.startswith(_KEPT_NODE_ATTRS):
                node.attrs[name] = attr
        if op in VARIABLES or op in TABLES:
            return self._resources.setdefault(node.attrs["shared_name"].s.decode() or node.name, node)
        return node

    def _function(self, name: str) -> Graph:
        if name not in self._functions:
            raise _malformed(f"it calls a function `{name}` that its library does not have")
        if name in self._calling:
            hint = "write the recursion as a loop"
            raise BuildError(f"the function `{name}` calls itself", hint=hint, code="recursive_function")
        function: FunctionDef = self._functions[name]
        arguments = [placeholder(argument.name, argument.type) for argument in function.signature.input_arg]
        fetches = [function.ret[argument.name] for argument in function.signature.output_arg]
        # TensorFlow runs a function's stateful nodes whether or not it lists them.
        targets = [node.name for node in function.node_def if self._may_have_effect(node.op)]
        node_defs = {node.name: node for node in function.node_def}
        self._calling.append(name)
        graph = self._link(
            node_defs, {(node.name, 0): node.output for node in arguments}, fetches, targets, name
        )
        self._calling.pop()
        if not self._unknown_ops:
            graph.effects = [node for node in graph.effects if has_effect(node)]
        graph.arguments = arguments
        graph.attrs = {key: function.attr[key] for key in _KEPT_FUNCTION_ATTRS if key in function.attr}
        if "_XlaMustCompile" in function.attr:
            graph.attrs.pop("_noinline", None)  # `jit_compile` sets it, as Keras's grouped convolutions do.
        return graph

    def _may_have_effect(self, op: str) -> bool:
        return op in self._functions or find_op_def(op) is None or op_def(op).is_stateful

    def _offset(self, node_def: Any, node: Node, argument_name: str) -> int:
        """The port at which one of the outputs in an op's definition starts."""
        if node_def.op in self._functions:
            return [output.name for output in self._functions[node_def.op].signature.output_arg].index(
                argument_name
            )
        offset = 0
        for argument in () if node.op in self._unknown_ops else op_def(node.op).output_arg:
            if argument.name == argument_name:
                break
            offset += len(node.argument_dtypes(argument))
        return offset

    @staticmethod
    def _complete(nodes: Iterable[Node]) -> None:
        """Refuse what no later step could make sense of."""
        for node in nodes:
            definition = op_def(node.op)
            if missing := [
                attr.name for attr in definition.attr if attr.name not in {*node.attrs, *node.bodies}
            ]:
                raise _malformed(f"node `{node.name}` ({node.op}) lacks the attribute {listed(missing)}")
        for node in nodes:
            wanted = sum(len(node.argument_dtypes(argument)) for argument in op_def(node.op).input_arg)
            if wanted != len(node.inputs):
                raise _malformed(
                    f"node `{node.name}` ({node.op}) has {len(node.inputs)} inputs, not {wanted}"
                )
            for value in node.inputs:
                if value.port and value.port >= len(value.node.dtypes):
                    raise _malformed(
                        f"node `{node.name}` reads output {value.port} of `{value.node.name}`, which has none"
                    )


def _refuse_cycles(graph: Graph) -> None:
    earlier: set[Node] = set()
    for node in graph.nodes():
        if any(source not in earlier and source.op != "NextIteration" for source in node.predecessors):
            raise _malformed(f"node `{node.name}` is part of a cycle")
        earlier.add(node)


def _malformed(fault: str) -> BuildError:
    return BuildError(f"the graph is malformed: {fault}", hint="export it again", code="malformed_graph")
