"""The builtin for L2 normalization has its own epsilon, and the converter uses it in place of the model's.

That shows only for tiny vectors, so the faster builtin stays wherever a bias comes before it.

before: L2_NORMALIZATION(x)
after:  x * RSQRT(MAXIMUM(SUM(SQUARE(ABS(x))), epsilon))
"""

from __future__ import annotations

import numpy as np

from modelbuild_tf.toolkit import Node, Program, evaluate, with_inputs
from modelbuild_tflite.repairs.graph_repair import GraphRepair

_BUILTINS_EPSILON = np.float32(1e-12)


class L2Epsilon(GraphRepair):
    name = "l2_epsilon"
    message = "kept the epsilon of {}, which the builtin for L2 normalization would ignore"
    suspects = ("L2_NORMALIZATION",)

    def edit(self, program: Program) -> list[str]:
        names = []
        for node in program.nodes():
            if square := _square_under(node):
                # The converter fuses the pattern only if it sees the same tensor squared and scaled.
                (x,) = square.inputs
                square.inputs = [Node.make(f"{square.name}/abs", "Abs", [x], T=x.dtype).output]
                names.append(node.name)
        return names


def _square_under(node: Node) -> Node | None:
    """The Square in `max(sum(square(x)), epsilon)` and its like, if that epsilon can matter."""
    if node.op not in ("AddV2", "Maximum") or (total := node.inputs[0].node).op != "Sum":
        return None
    square, epsilon = total.inputs[0].node, evaluate(node.inputs[1])
    if (
        square.op != "Square"
        or epsilon is None
        or (node.op == "Maximum" and np.all(epsilon == _BUILTINS_EPSILON))
    ):
        return None
    return None if any(map(_adds_bias, with_inputs([square]))) else square


def _adds_bias(node: Node) -> bool:
    if node.op not in ("Add", "AddV2", "BiasAdd", "Sub"):
        return False
    return any(
        value.node.op == "Const" and value.dtype.is_floating and value.node.array.any()
        for value in node.inputs
    )
