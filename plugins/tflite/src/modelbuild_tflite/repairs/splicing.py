"""Replaces a node by the nodes of a traced Python function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import (
    Graph,
    GraphReader,
    Node,
    Value,
    evaluate_with_shapes,
    is_ordered,
    with_inputs,
)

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


def splice(node: Node, expansion: Expansion) -> bool:
    """Returns whether the expansion applies."""
    try:
        graph = expand(node, node.inputs, expansion)
    except NotApplicable:
        return False
    node.forward(*graph.results)
    node.after = node.after + graph.effects
    return True


def expand(node: Node, inputs: Sequence[Value], expansion: Expansion) -> Graph:
    """New nodes that could stand for `node`, and that take these inputs."""
    constants = [None, *map(evaluate_with_shapes, inputs[1:])]

    def body(*tensors: tf.Tensor) -> Any:
        given = (
            tensor if known is None else known for tensor, known in zip(tensors, constants, strict=False)
        )
        results = expansion(node.attrs, *given)
        return () if results is None else tf.nest.map_structure(tf.convert_to_tensor, results)

    specs = [tf.TensorSpec(value.shape, value.dtype) for value in inputs]
    traced = tf.function(body, autograph=False).get_concrete_function(*specs)
    reader = GraphReader(traced.graph.as_graph_def(add_shapes=True))
    feeds = {tensor.name: value for tensor, value in zip(traced.inputs, inputs, strict=True)}
    effects = [operation.name for operation in traced.graph.control_outputs]
    graph = reader.read(feeds, [tensor.name for tensor in traced.outputs], effects)
    for added in set(graph.nodes()) - set(with_inputs(value.node for value in inputs)):
        added.name, added.location = f"{node.name}/{added.name}", node.location
        added.after += node.after if is_ordered(added) else []
    return graph


def sizes(x: tf.Tensor) -> list[Any]:
    """The size of each axis: a number where it is known, and else a tensor."""
    if x.shape.rank is None:
        raise NotApplicable
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]
