"""For the need `float32`: after Keras 3's `model.quantize("int8")`, a Dense multiplies int8 by int8.

TFLite's converter makes FULLY_CONNECTED of any product with a matrix, and then refuses its types.
With a batch dimension on the weights it keeps BATCH_MATMUL, which takes them, so they stay int8.

Before: BatchMatMulV3(x [n, k], weights [k, m])
After:  BatchMatMulV3(x [1, n, k], weights [1, k, m]) -> Squeeze
"""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Node, Value, constant
from modelbuild_tf.graph.nodes import SHAPES
from modelbuild_tf.program import Program


class Int8MatMul(Repair[Program, Node]):
    name = "int8_matmul"

    def find(self, program: Program) -> list[Node]:
        products = (node for node in program.nodes() if node.op == "BatchMatMulV3")
        return [
            node
            for node in products
            if {value.dtype for value in node.inputs} == {tf.int8} and node.inputs[1].shape.rank == 2
        ]

    def rewrite(self, program: Program, products: Sequence[Node]) -> str:
        for node in products:
            inner = node.copy()
            inner.inputs = [_batched(value) for value in node.inputs]
            inner.attrs.pop(SHAPES, None)
            node.become("Squeeze", [inner.output], T=inner.output.dtype, squeeze_dims=[0])
        return f"wrote the int8 product {listed((node.name for node in products), 3)} as a batched one"


def _batched(value: Value) -> Value:
    name = f"{value.node.name}/batched"
    if value.node.op == "Const":
        return constant(name, value.node.array[None]).output
    return Node.make(name, "ExpandDims", [value, constant(f"{name}/axis", 0).output], T=value.dtype).output
