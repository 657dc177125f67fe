"""BatchNormalization called with `training=True`, as in pix2pix, uses the statistics of each batch.

Converters take only the other form of the op, and its updates of the moving averages would be state.

Before: FusedBatchNorm(x, is_training) -> y, and new values for moving_mean and moving_variance
After:  (x - Mean(x)) * Rsqrt(variance + epsilon) * scale + offset -> y
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import tensorflow as tf

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Node
from modelbuild_tf.graph.tracing import trace_nodes
from modelbuild_tf.lowering.idle_state import drop_variables, idle_variables
from modelbuild_tf.lowering.simplification import simplify
from modelbuild_tf.program import Program

_AVERAGES = ("moving_mean", "moving_variance")


class TrainingBatchNorm(Repair[Program, Node]):
    """Each place is a fused op or, where the layer is plain arithmetic already, a moving average."""

    name = "training_batch_norm"

    def find(self, program: Program) -> list[Node]:
        fused = (
            node for node in program.nodes() if node.op.startswith("FusedBatchNorm") and "Grad" not in node.op
        )
        return [node for node in fused if node.attrs["is_training"].b] + idle_variables(program, _AVERAGES)

    def rewrite(self, program: Program, places: Sequence[Node]) -> str:
        for node in (node for node in places if node not in program.state):
            results = trace_nodes(partial(_normalize, node), node.inputs, node).results
            # The op's other outputs are only for its gradient.
            node.forward(*results, *[results[-1]] * (len(node.outputs) - len(results)))
        for graph in program.graphs:
            simplify(graph)
        drop_variables(program, idle_variables(program, _AVERAGES))
        layers = listed((node.name.rpartition("/")[0] or node.name for node in places), 3)
        return f"wrote {layers}, which is called with `training=True`, as plain arithmetic on each batch"


def _normalize(
    node: Node, x: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor, *old: tf.Tensor
) -> list[tf.Tensor]:
    layout = node.attrs["data_format"].s.decode()
    axes = [axis for axis, letter in enumerate(layout) if letter != "C"]
    per_channel = [-1 if letter == "C" else 1 for letter in layout[layout.index("C") :]]
    wide = tf.cast(x, scale.dtype)
    mean = tf.reduce_mean(wide, axes, keepdims=True)
    centred = wide - mean
    variance = tf.reduce_mean(tf.square(centred), axes, keepdims=True)
    gain = tf.math.rsqrt(variance + node.attrs["epsilon"].f) * tf.reshape(scale, per_channel)
    y = tf.cast(centred * gain + tf.reshape(offset, per_channel), x.dtype)

    count = tf.cast(tf.size(x) // tf.size(scale), scale.dtype)
    new = [tf.reshape(mean, [-1]), tf.reshape(variance, [-1]) * count / tf.maximum(count - 1, 1)]
    if (weight := node.attrs["exponential_avg_factor"].f) != 1:
        new = [before * (1 - weight) + now * weight for before, now in zip(old, new, strict=True)]
    return [y, *new]
