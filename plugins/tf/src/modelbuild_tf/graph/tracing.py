"""Writing new nodes in TensorFlow's Python, in place of one by one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from modelbuild_tf.graph.nodes import Graph, Node, Value, with_inputs
from modelbuild_tf.graph.ops import is_ordered
from modelbuild_tf.graph.reading import GraphReader


def trace_nodes(function: Callable[..., Any], inputs: Sequence[Value], old: Node) -> Graph:
    """The nodes that `function` makes of these inputs. They take their names and place from `old`."""
    specs = [tf.TensorSpec(value.shape, value.dtype) for value in inputs]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    reader = GraphReader(traced.graph.as_graph_def(add_shapes=True))
    feeds = {tensor.name: value for tensor, value in zip(traced.inputs, inputs, strict=True)}
    effects = [operation.name for operation in traced.graph.control_outputs]
    graph = reader.read(feeds, [tensor.name for tensor in traced.outputs], effects)
    for added in set(graph.nodes()) - set(with_inputs(value.node for value in inputs)):
        added.name, added.location = f"{old.name}/{added.name}", old.location
        added.after += old.after if is_ordered(added) else []
    return graph
