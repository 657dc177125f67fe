"""Nodes, the tensors between them, and graphs.

A graph holds whatever its results and effects reach, so a node that falls out of use is gone. Names
need not be unique until it is written.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild_tf.private import OpDef, attr_value, find_op_def

SHAPES = "_output_shapes"


class Value(NamedTuple):
    """One output of a node."""

    node: Node
    port: int = 0

    @property
    def dtype(self) -> tf.DType:
        return self.node.dtypes[self.port]

    @property
    def shape(self) -> tf.TensorShape:
        shapes = self.node.attrs[SHAPES].list.shape if SHAPES in self.node.attrs else ()
        return tf.TensorShape(shapes[self.port] if self.port < len(shapes) else None)


@dataclass(eq=False, repr=False)
class Node:
    """An op. Its AttrValues may be shared with other nodes: replace them, never edit them."""

    name: str
    op: str
    inputs: list[Value] = field(default_factory=list)
    #: Nodes that must run first.
    after: list[Node] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    #: The attributes that name functions. No other node has these graphs.
    bodies: dict[str, list[Graph]] = field(default_factory=dict)
    location: tuple[str, int] | None = None

    @classmethod
    def make(
        cls, name: str, op: str, inputs: Iterable[Value] = (), after: Iterable[Node] = (), **attrs: Any
    ) -> Node:
        node = cls(name, op, list(inputs), list(after), dict(default_attrs(op)))
        node.set(**attrs)
        return node

    def become(self, op: str, inputs: Iterable[Value], **attrs: Any) -> None:
        """Turn into another op, keeping name, users and place in the order."""
        self.op, self.inputs, self.attrs, self.bodies = op, list(inputs), dict(default_attrs(op)), {}
        self.set(**attrs)

    def forward(self, *values: Value) -> None:
        """Stop computing, and pass on these values."""
        if not values:
            self.become("NoOp", [])
        elif len(values) == 1:
            self.become("Identity", values, T=values[0].dtype)
        else:
            self.become("IdentityN", values, T=[value.dtype for value in values])

    def set(self, **attrs: Any) -> None:
        kinds = {SHAPES: "list(shape)", **{attr.name: attr.type for attr in op_def(self.op).attr}}
        for name, value in attrs.items():
            self.attrs[name] = attr_value(value, kinds[name], name)

    def copy(self) -> Node:
        bodies = {name: [body.copy() for body in graphs] for name, graphs in self.bodies.items()}
        return Node(self.name, self.op, [*self.inputs], [*self.after], {**self.attrs}, bodies, self.location)

    @property
    def output(self) -> Value:
        return Value(self)

    @property
    def outputs(self) -> list[Value]:
        return [Value(self, port) for port in range(len(self.dtypes))]

    @property
    def dtypes(self) -> list[tf.DType]:
        return [dtype for argument in op_def(self.op).output_arg for dtype in self.argument_dtypes(argument)]

    def argument_dtypes(self, argument: OpDef.ArgDef) -> list[tf.DType]:
        """The tensors that one input or output of the op's definition stands for."""
        if argument.type_list_attr:
            return [tf.as_dtype(dtype) for dtype in self.attrs[argument.type_list_attr].list.type]
        count: int = self.attrs[argument.number_attr].i if argument.number_attr else 1
        return [tf.as_dtype(argument.type or self.attrs[argument.type_attr].type).base_dtype] * count

    @property
    def predecessors(self) -> list[Node]:
        return [value.node for value in self.inputs] + self.after

    @property
    def graphs(self) -> list[Graph]:
        return [body for graphs in self.bodies.values() for body in graphs]

    @property
    def array(self) -> NDArray[Any]:
        """The value of a Const."""
        return np.asarray(tf.make_ndarray(self.attrs["value"].tensor))

    @property
    def is_shareable(self) -> bool:
        """Constants, variables and tables may sit in several graphs at once."""
        has_inputs = bool(self.inputs) and self.op != "MutableDenseHashTableV2"
        return not has_inputs and not self.after and not self.bodies and self.op != "Placeholder"

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"


@dataclass(eq=False)
class Graph:
    """A signature or a function. Its arguments are Placeholders."""

    arguments: list[Node]
    results: list[Value]
    #: Nodes that run even if no result needs them.
    effects: list[Node] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)

    def nodes(self) -> list[Node]:
        """Each after its predecessors, the back edges of v1 loops aside."""
        return with_inputs([*self.arguments, *(value.node for value in self.results), *self.effects])

    def graphs(self) -> Iterator[Graph]:
        """The functions under this graph, innermost first, and then itself."""
        for node in self.nodes():
            for body in node.graphs:
                yield from body.graphs()
        yield self

    def walk(self) -> Iterator[Node]:
        """The nodes of this graph and of all its functions."""
        for node in self.nodes():
            yield node
            for body in node.graphs:
                yield from body.walk()

    def replace(self, values: Mapping[Value, Value]) -> None:
        """Give each key's users its value in its place."""
        for node in self.nodes():
            node.inputs = [values.get(value, value) for value in node.inputs]
        self.results = [values.get(value, value) for value in self.results]

    def copy(self, cuts: Mapping[Value, Value] | None = None) -> Graph:
        """A copy that takes the values of `cuts` for its keys, and has nothing that only those need."""
        cuts = cuts or {}
        stand_ins = {old.node: new.node for old, new in cuts.items()}
        copies: dict[Node, Node] = {}
        pending: list[Node] = []

        def copy_node(node: Node) -> Node:
            if node not in copies:
                copies[node] = node if node.is_shareable else node.copy()
                pending.append(copies[node])
            return copies[node]

        def copy_value(value: Value) -> Value:
            return cuts.get(value) or Value(copy_node(value.node), value.port)

        def copy_waits(nodes: Sequence[Node]) -> list[Node]:
            return [stand_ins.get(node) or copy_node(node) for node in nodes]

        result = dataclasses.replace(
            self,
            arguments=[copy_node(node) for node in self.arguments],
            results=[copy_value(value) for value in self.results],
            effects=copy_waits(self.effects),
        )
        while pending:
            node = pending.pop()
            node.inputs = [copy_value(value) for value in node.inputs]
            node.after = copy_waits(node.after)
        return result


def with_inputs(roots: Iterable[Node]) -> list[Node]:
    """These nodes and all that they need, each after its predecessors."""
    order: list[Node] = []
    seen: set[Node] = set()
    queue = list(roots)
    for root in queue:
        stack = [] if root in seen else [(root, iter(root.predecessors))]
        seen.add(root)
        while stack:
            node, predecessors = stack[-1]
            for predecessor in predecessors:
                if predecessor.op == "NextIteration":
                    queue.append(predecessor)
                elif predecessor not in seen:
                    seen.add(predecessor)
                    stack.append((predecessor, iter(predecessor.predecessors)))
                    break
            else:
                order.append(node)
                stack.pop()
    return order


def placeholder(name: str, dtype: tf.DType, shape: Any = None) -> Node:
    shape = tf.TensorShape(shape)
    return Node.make(name, "Placeholder", dtype=dtype, shape=shape, _output_shapes=[shape])


def constant(name: str, value: Any, dtype: tf.DType | None = None) -> Node:
    attr = tf.compat.v1.AttrValue()
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu" and value.size > 1 and dtype is None:
        # Weights are large, and `make_tensor_proto` would copy them twice more.
        attr.tensor.dtype = tf.as_dtype(value.dtype).as_datatype_enum
        attr.tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
        attr.tensor.tensor_content = value.tobytes()
    else:
        attr.tensor.CopyFrom(tf.make_tensor_proto(value, dtype))
    node = Node.make(name, "Const", dtype=attr.tensor.dtype, _output_shapes=[attr.tensor.tensor_shape])
    node.attrs["value"] = attr
    return node


@functools.cache
def op_def(op: str) -> OpDef:
    found = find_op_def(op)
    assert found is not None, f"{op} is not registered"
    return found


@functools.cache
def default_attrs(op: str) -> Mapping[str, Any]:
    return {attr.name: attr.default_value for attr in op_def(op).attr if attr.HasField("default_value")}
