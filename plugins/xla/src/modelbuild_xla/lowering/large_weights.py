"""Large weights go round TensorFlow's compiler, which would copy each of them about ten times.

They are arguments while it compiles, and become constants again in the module.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Graph, Node, placeholder
from modelbuild_xla import modules
from modelbuild_xla.jaxlib_api import Operation, ir, stablehlo

_LARGE_BYTES = 2**16


def lift_weights(graph: Graph) -> dict[Node, Node]:
    """Replace each large constant that takes no part in folding with a placeholder, and return the pairs."""
    nodes = graph.nodes()
    varying = set(graph.arguments)
    for node in nodes:
        if node.op == "XlaOptimizationBarrier" or any(value.node in varying for value in node.inputs):
            varying.add(node)
    folded = {value.node for node in nodes if node not in varying for value in node.inputs}
    weights = [node for node in nodes if node not in folded and _is_large_weight(node)]
    pairs = {weight: placeholder(weight.name, weight.output.dtype) for weight in weights}
    graph.replace({weight.output: argument.output for weight, argument in pairs.items()})
    return pairs


def _is_large_weight(node: Node) -> bool:
    if node.op != "Const" or not (node.output.dtype.is_floating or node.output.dtype == tf.int8):
        return False
    stored = node.attrs["value"].tensor
    elements: int = tf.TensorShape(stored.tensor_shape).num_elements()
    return elements * int(node.output.dtype.size) >= _LARGE_BYTES


def spec_of(weight: Node) -> Any:
    return tf.TensorSpec(tf.TensorShape(weight.attrs["value"].tensor.tensor_shape), weight.output.dtype)


def embed_weights(main: Operation, weights: Sequence[Node], start: int) -> None:
    """Turn the arguments from position `start` on into these constants."""
    attributes = modules.argument_attributes(main)
    with ir.InsertionPoint.at_block_begin(main.entry_block):
        for weight in weights:
            main.arguments[start].replace_all_uses_with(stablehlo.constant(modules.dense(weight.array)))
            main.entry_block.erase_argument(start)
            del attributes[start]
    modules.update_type(main)
    modules.set_port_attributes(main, attributes, modules.result_attributes(main))
