"""Keeps float16 and int8 weights narrow, where TensorFlow and XLA would each fold them into float32.

Cast(Const)  ->  Cast(XlaOptimizationBarrier(Const))
"""

from __future__ import annotations

import tensorflow as tf

from modelbuild_tf.toolkit import Graph, Node


def keep_weights_narrow(graph: Graph) -> None:
    for cast in [node for node in graph.walk() if node.op == "Cast"]:
        (stored,) = cast.inputs
        if stored.node.op == "Const" and stored.dtype in (tf.float16, tf.int8) and stored.shape.rank != 0:
            barrier = Node.make(
                f"{cast.name}/keep_narrow", "XlaOptimizationBarrier", [stored], T=[stored.dtype]
            )
            cast.inputs = [barrier.output]
