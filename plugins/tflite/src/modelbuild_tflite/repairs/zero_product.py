"""The converter folds `x * 0` to a constant. If a size of `x` is unknown, that constant is empty.

Keras's `Resizing` with `pad_to_aspect_ratio` makes its black bars that way.

before: a constant of shape [0, 8, 4, 3]
after:  FILL(SHAPE(x), 0)
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Node, Program, evaluate, expand, infer_shapes, splice
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.repairs.graph_repair import GraphRepair


class ZeroProduct(GraphRepair):
    name = "zero_product"
    message = "gave the zeros of {} their shape, which the converter loses"

    def find(self, conversion: Conversion) -> list[str]:
        tensors = (tensor for subgraph in conversion.model.subgraphs for tensor in subgraph.tensors)
        return [flatbuffer.node_name(tensor) for tensor in tensors if 0 in flatbuffer.indices(tensor.shape)]

    def edit(self, program: Program) -> list[str]:
        for graph in program.graphs:
            infer_shapes(graph)
        unsized = (
            node for node in program.nodes() if node.op == "Mul" and not node.output.shape.is_fully_defined()
        )
        return [node.name for node in unsized if _as_fill(node)]


def _as_fill(node: Node) -> bool:
    for first, second in (node.inputs, node.inputs[::-1]):
        # Inside a branch, the factor is an argument, which the converter may later find to be zero.
        if first.node.op == "Fill" and second.shape.rank == 0:
            inputs = [*first.node.inputs, second]
            node.forward(*expand(node, inputs, lambda _, shape, a, b: tf.fill(shape, a * b)).results)
            return True
        if (factor := evaluate(second)) is not None and not factor.any():
            return splice(node, _zeros)
    return False


def _zeros(attrs: Any, a: tf.Tensor, b: Any) -> tf.Tensor:
    return tf.zeros(tf.broadcast_dynamic_shape(tf.shape(a), tf.shape(b)), a.dtype)
