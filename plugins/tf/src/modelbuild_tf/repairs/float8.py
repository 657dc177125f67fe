"""For the need `float32`: after Keras 3's `model.quantize("float8")`, values are rounded by a pair of casts.

TFLite's CAST has no float8, so the same rounding is written as arithmetic.

Before: Cast(Cast(x, float8), float32)
After:  Round(x / step) * step, where the step is the gap between float8 values near x
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import tensorflow as tf

from modelbuild_formats import Repair, counted
from modelbuild_tf.graph import Node
from modelbuild_tf.graph.tracing import trace_nodes
from modelbuild_tf.program import Program

#: Each type's bits after the point, and its least exponent.
_TYPES = {"float8_e4m3fn": (3, -6), "float8_e5m2": (2, -14)}


class Float8(Repair[Program, Node]):
    """Each place is the second cast of a pair whose input was clipped to the type's range, as Keras's is."""

    name = "float8"

    def find(self, program: Program) -> list[Node]:
        widening = (
            node for node in program.nodes() if node.op == "Cast" and node.inputs[0].dtype.name in _TYPES
        )
        return [
            node
            for node in widening
            if (first := node.inputs[0].node).op == "Cast"
            and first.inputs[0].node.op in ("Maximum", "Minimum")
        ]

    def rewrite(self, program: Program, casts: Sequence[Node]) -> str:
        for node in casts:
            (narrow,) = node.inputs
            rounded = partial(_rounded, *_TYPES[narrow.dtype.name], node.output.dtype)
            node.forward(*trace_nodes(rounded, narrow.node.inputs, node).results)
        return f"wrote {counted(len(casts), 'rounding')} to float8 as float32 arithmetic"


def _rounded(bits: int, least_exponent: int, dtype: tf.DType, x: tf.Tensor) -> tf.Tensor:
    x = tf.cast(x, tf.float32)
    # A logarithm that errs at a power of two does no harm: both steps give that power.
    exponent = tf.floor(tf.math.log(tf.maximum(tf.abs(x), 2.0**least_exponent)) / math.log(2))
    step = tf.pow(2.0, exponent - bits)
    return tf.cast(tf.round(x / step) * step, dtype)
