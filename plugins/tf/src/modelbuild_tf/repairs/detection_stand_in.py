"""The Object Detection API's export for TFLite ends in a function that only returns zeros.

The function says that it implements TFLite_Detection_PostProcess, and TFLite's converter puts that op
in its place. With a body that does what the op does, the source can be checked, and runs on any backend.

Before: stand_in(encodings, scores, anchors) -> 0, 0, 0, 0
After:  stand_in(encodings, scores, anchors) -> boxes, classes, scores, count
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import tensorflow as tf

from modelbuild_formats import Repair
from modelbuild_tf.graph import Node, placeholder
from modelbuild_tf.graph.nodes import SHAPES
from modelbuild_tf.graph.tracing import trace_nodes
from modelbuild_tf.op_defs import DETECTION, is_detection_stand_in
from modelbuild_tf.program import Program

#: The op's default. The converter passes no other value on.
_MOST_PER_CLASS = 100


class DetectionStandIn(Repair[Program, Node]):
    name = "detection_stand_in"

    def find(self, program: Program) -> list[Node]:
        return [node for node in program.nodes() if is_detection_stand_in(node)]

    def why_not(self, program: Program, calls: Sequence[Node]) -> str | None:
        for call in calls:
            if (len(call.inputs), len(call.outputs)) != (3, 4):
                return f"`{call.name}` does not have the op's three inputs and four outputs"
            try:
                _Detector.of(call)
            except TypeError:
                return f"`{call.name}` lacks some of the op's settings"
        return None

    def rewrite(self, program: Program, calls: Sequence[Node]) -> str:
        for call in calls:
            (body,) = call.graphs
            body.arguments = [placeholder(each.node.name, each.dtype, each.shape) for each in call.inputs]
            arguments = [node.output for node in body.arguments]
            body.results = trace_nodes(_Detector.of(call).detect, arguments, call).results
        # What followed the zeros was recorded as scalars.
        stale = set(calls)
        for node in program.nodes():
            if node in stale or any(value.node in stale for value in node.inputs):
                stale.add(node)
                node.attrs.pop(SHAPES, None)
        return f"wrote out {DETECTION}, for which the source only returns zeros"


@dataclass(frozen=True)
class _Detector:
    """The op's settings, and what it computes with them."""

    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    nms_score_threshold: float
    nms_iou_threshold: float
    num_classes: int
    max_detections: int
    max_classes_per_detection: int
    use_regular_nms: bool = False

    @classmethod
    def of(cls, call: Node) -> _Detector:
        given = call.graphs[0].attrs["_implements"].func.attr
        known = (field.name for field in fields(cls) if field.name in given)
        return cls(**{name: getattr(given[name], given[name].WhichOneof("value")) for name in known})

    def detect(self, encodings: tf.Tensor, scores: tf.Tensor, anchors: tf.Tensor) -> list[tf.Tensor]:
        corners = self._decode(encodings[0, :, :4], anchors)
        scores = scores[0, :, -self.num_classes :]  # Any first column is the background's.
        if self.use_regular_nms:
            rows, classes, found = self._select(corners, scores)
            best, classes = tf.gather_nd(scores, tf.stack([rows, classes], 1))[:, None], classes[:, None]
        else:
            rows, _, found = self._select(corners, tf.reduce_max(scores, 1, keepdims=True))
            best, classes = tf.math.top_k(
                tf.gather(scores, rows), min(self.max_classes_per_detection, self.num_classes)
            )
        size = self.max_detections * self.max_classes_per_detection
        boxes = tf.tile(tf.gather(corners, rows)[:, None], [1, best.shape[1], 1])

        def listed(values: tf.Tensor, *item: int) -> tf.Tensor:
            """One row for each class of each box, and zeros after the last."""
            kept = tf.where(tf.reshape(found, [-1, 1, *[1] * len(item)]), tf.cast(values, tf.float32), 0.0)
            flat = tf.reshape(kept, [self.max_detections * best.shape[1], *item])
            return tf.pad(flat, [[0, size - flat.shape[0]], *[[0, 0]] * len(item)])[None]

        return [
            listed(boxes, 4),
            listed(classes),
            listed(best),
            tf.reduce_sum(tf.cast(found, tf.float32))[None],
        ]

    def _decode(self, encodings: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
        """From offsets to anchors (y, x, height, width), to corners (top, left, bottom, right)."""
        offsets = encodings / [self.y_scale, self.x_scale, self.h_scale, self.w_scale]
        centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
        halves = 0.5 * tf.exp(offsets[:, 2:]) * anchors[:, 2:]
        return tf.concat([centres - halves, centres + halves], 1)

    def _select(self, corners: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Take the best score again and again, ruling out the boxes in its column that overlap its own.

        Returns each turn's row and column, and whether it found one.
        """
        areas = tf.reduce_prod(corners[:, 2:] - corners[:, :2], 1)
        height, width, turns = tf.shape(scores)[0], tf.shape(scores)[1], tf.range(self.max_detections)
        most = _MOST_PER_CLASS if self.use_regular_nms else self.max_detections

        def take(turn: tf.Tensor, is_open: tf.Tensor, taken: tf.Tensor) -> list[Any]:
            place = tf.argmax(
                tf.reshape(tf.where(is_open, scores, float("-inf")), [-1]), output_type=tf.int32
            )
            taken = tf.where((turns == turn) & tf.reduce_any(is_open), place, taken)
            row, column = place // width, place % width
            box, area = tf.gather(corners, row), tf.gather(areas, row)
            sides = tf.minimum(corners[:, 2:], box[2:]) - tf.maximum(corners[:, :2], box[:2])
            shared = tf.reduce_prod(tf.maximum(sides, 0.0), 1)
            overlaps = (areas > 0) & (area > 0) & (shared / (areas + area - shared) > self.nms_iou_threshold)
            is_full = tf.reduce_sum(tf.cast((taken >= 0) & (taken % width == column), tf.int32)) >= most
            closed = (overlaps | (tf.range(height) == row) | is_full)[:, None] & (tf.range(width) == column)
            return [turn + 1, tf.ensure_shape(is_open & ~closed, is_open.shape), taken]

        start = [0, scores >= self.nms_score_threshold, tf.fill([self.max_detections], -1)]
        taken = tf.while_loop(lambda turn, *_: turn < self.max_detections, take, start)[2]
        return tf.maximum(taken, 0) // width, tf.maximum(taken, 0) % width, taken >= 0
