"""A select over more than four axes, one of them unknown, gets its operands broadcast to a scalar's shape.

The model converts, and then fails when it is called. Keras 2's GroupNormalization has such a select.

before: SELECT_V2(BROADCAST_TO(condition [?, 1, 1, 2, 1], []), ...)
after:  RESHAPE(SELECT_V2(condition [?], ...))
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Program, splice
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.repairs.graph_repair import GraphRepair


class ShortBroadcast(GraphRepair):
    name = "short_broadcast"
    message = "flattened the operands of {}, which the converter broadcasts to too few axes"

    def find(self, conversion: Conversion) -> list[str]:
        suspects = []
        for subgraph, op in flatbuffer.operators(conversion.model):
            if flatbuffer.op_name(conversion.model, op) == "BROADCAST_TO":
                operand, shape = (flatbuffer.indices(subgraph.tensors[index].shape) for index in op.inputs)
                if shape and shape[0] < len(operand):
                    suspects.append(flatbuffer.node_name(subgraph.tensors[op.outputs[0]]))
        return suspects

    def edit(self, program: Program) -> list[str]:
        nodes = [node for node in program.nodes() if node.op in _EXPANSIONS]
        deep = [node for node in nodes if (node.output.shape.rank or 0) > 4]
        return [node.name for node in deep if splice(node, _EXPANSIONS[node.op])]


def _select(attrs: Any, *operands: Any) -> tf.Tensor:
    shape = tf.shape(operands[0])
    for operand in operands[1:]:
        shape = tf.broadcast_dynamic_shape(shape, tf.shape(operand))
    flat = [tf.reshape(tf.broadcast_to(operand, shape), [-1]) for operand in operands]
    return tf.reshape(tf.raw_ops.Select(condition=flat[0], x=flat[1], y=flat[2]), shape)


_EXPANSIONS = {
    "SelectV2": _select,
    "DivNoNan": lambda attrs, x, y: _select(attrs, tf.equal(y, 0), tf.zeros([], x.dtype), x / y),
    "MulNoNan": lambda attrs, x, y: _select(attrs, tf.equal(y, 0), tf.zeros([], x.dtype), x * y),
}
