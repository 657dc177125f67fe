"""A module serves one request at a time, for which batching is a plain call.

BatchFunction(x, captured) {f}  ->  StatefulPartitionedCall(x, captured) {f}
"""

from __future__ import annotations

from modelbuild_tf.toolkit import Graph


def call_batch_functions(graph: Graph) -> None:
    for node in [node for node in graph.walk() if node.op == "BatchFunction"]:
        bodies, arguments = node.bodies, [value.dtype for value in node.inputs]
        node.become("StatefulPartitionedCall", node.inputs, Tin=arguments, Tout=node.dtypes)
        node.bodies = bodies
