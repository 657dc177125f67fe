"""The builtin for non-max suppression drops a box that it has chosen only because it overlaps itself.

A box with no area, as when one is clipped to the image, overlaps nothing. It then fills all the places left.

before: NON_MAX_SUPPRESSION_V4(boxes) -> [3, 7, 7, 7, 7]
after:  NON_MAX_SUPPRESSION_V4(where(is flat, a speck of its own, boxes)) -> [3, 7, 1, 4]
"""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Program, splice_all
from modelbuild_tflite.repairs.graph_repair import GraphRepair
from modelbuild_tflite.repairs.padded_nms import ARGUMENTS

#: Too small to suppress another box, and large enough for its square to be a normal float32.
_SPECK = 1e-15


class FlatBoxes(GraphRepair):
    name = "flat_boxes"
    message = "kept {} from choosing a box with no area again and again"
    suspects = ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")

    def edit(self, program: Program) -> list[str]:
        ops = ("NonMaxSuppressionV4", "NonMaxSuppressionV5")
        return splice_all(program.nodes(), {op: functools.partial(_with_specks, op) for op in ops})


def _with_specks(op: str, attrs: Any, boxes: Any, *others: Any) -> Any:
    sides = boxes[:, 2:] - boxes[:, :2]
    starts = -2.0 * tf.cast(tf.range(1, tf.shape(boxes)[0] + 1), tf.float32)
    specks = tf.stack([starts, starts, starts + 1, starts + 1], 1) * _SPECK
    boxes = tf.where(tf.equal(sides[:, :1] * sides[:, 1:], 0), specks, boxes)
    arguments = dict(zip(ARGUMENTS, (boxes, *others), strict=False))
    return getattr(tf.raw_ops, op)(**arguments, pad_to_max_output_size=attrs["pad_to_max_output_size"].b)
