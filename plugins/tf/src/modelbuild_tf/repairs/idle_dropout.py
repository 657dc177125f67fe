"""A dropout that keeps everything still draws random numbers, and would leave the model unchecked.

Before: x * Floor(1.0 + RandomUniform(shape))    or    x * (RandomUniform(shape) >= 0.0)
After:  x * Fill(shape, 1)
"""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Node, Value, constant
from modelbuild_tf.graph.sessions import evaluate
from modelbuild_tf.program import Program


class IdleDropout(Repair[Program, tuple[Node, Node]]):
    """Each place is a mask and the RandomUniform that it is drawn from."""

    name = "idle_dropout"

    def find(self, program: Program) -> list[tuple[Node, Node]]:
        return [(node, draw) for node in program.nodes() if (draw := _draw_of_full_mask(node))]

    def rewrite(self, program: Program, masks: Sequence[tuple[Node, Node]]) -> str:
        for mask, draw in masks:
            dtype, shape = mask.output.dtype, draw.inputs[0]
            one = constant(f"{mask.name}/keep", True if dtype == tf.bool else 1, dtype)
            mask.become("Fill", [shape, one.output], T=dtype, index_type=shape.dtype)
        names = listed((mask.name.rpartition("/")[0] or mask.name for mask, _ in masks), 3)
        return f"removed the random numbers of {names}, where dropout keeps everything"


def _draw_of_full_mask(node: Node) -> Node | None:
    if node.op not in ("Floor", "GreaterEqual") or not (found := _uniform(node.inputs[0])):
        return None
    draw, low, high = found
    if node.op == "Floor":
        return draw if low >= 1 and high <= 2 else None
    rate = _scalar(node.inputs[1])
    return draw if rate is not None and rate <= low else None


def _uniform(value: Value, depth: int = 3) -> tuple[Node, float, float] | None:
    """The RandomUniform that a tensor scales and shifts, and the half-open range that results."""
    node = value.node
    if node.op == "RandomUniform":
        return node, 0.0, 1.0
    if depth and node.op in ("Add", "AddV2", "Mul"):
        for random, other in (node.inputs, reversed(node.inputs)):
            if (
                (found := _uniform(random, depth - 1))
                and (amount := _scalar(other)) is not None
                and amount >= 0
            ):
                draw, low, high = found
                return (
                    (draw, low * amount, high * amount)
                    if node.op == "Mul"
                    else (draw, low + amount, high + amount)
                )
    return None


def _scalar(value: Value) -> float | None:
    array = evaluate(value)
    return float(array) if array is not None and not array.shape else None
