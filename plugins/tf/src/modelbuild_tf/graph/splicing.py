"""Replaces a node by the nodes of a traced Python function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from modelbuild_tf.graph.nodes import Graph, Node, Value
from modelbuild_tf.graph.sessions import evaluate_with_shapes
from modelbuild_tf.graph.tracing import trace_nodes

#: Called with a node's attributes and then its inputs. Those after the first are arrays if constant.
Expansion = Callable[..., Any]


class NotApplicable(Exception):
    """The expansion does not cover this node's attributes, shapes or types."""


def static(value: Any) -> Any:
    """A constant input's value, or a shape's sizes, as Python numbers."""
    if isinstance(value, tf.TensorShape) and value.is_fully_defined():
        return value.as_list()
    if isinstance(value, tf.TensorShape | tf.Tensor):
        raise NotApplicable
    return value.tolist()


def only_for(expansion: Expansion, *dtypes: tf.DType) -> Expansion:
    """The same expansion, for nodes whose first input has one of these types."""

    def guarded(attrs: Any, x: tf.Tensor, *others: Any) -> Any:
        if x.dtype not in dtypes:
            raise NotApplicable
        return expansion(attrs, x, *others)

    return guarded


def splice(node: Node, expansion: Expansion) -> bool:
    """Put an expansion's nodes in the place of `node`. Returns whether the expansion applies."""
    try:
        graph = expand(node, node.inputs, expansion)
    except NotApplicable:
        return False
    node.forward(*graph.results)
    node.after = node.after + graph.effects
    return True


def splice_all(nodes: Iterable[Node], expansions: Mapping[str, Expansion]) -> list[str]:
    """Expand each node whose op has an entry. Returns the names of those that changed."""
    return [node.name for node in nodes if node.op in expansions and splice(node, expansions[node.op])]


def expand(node: Node, inputs: Sequence[Value], expansion: Expansion) -> Graph:
    """New nodes that could stand for `node`, and that take these inputs."""
    constants = [None, *map(evaluate_with_shapes, inputs[1:])]

    def body(*tensors: tf.Tensor) -> Any:
        given = (
            tensor if known is None else known for tensor, known in zip(tensors, constants, strict=False)
        )
        results = expansion(node.attrs, *given)
        return () if results is None else tf.nest.map_structure(tf.convert_to_tensor, results)

    return trace_nodes(body, inputs, node)


def sizes(x: tf.Tensor) -> list[Any]:
    """The size of each axis: a number where it is known, and else a tensor."""
    if x.shape.rank is None:
        raise NotApplicable
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]
