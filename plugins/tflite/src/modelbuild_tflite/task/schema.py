"""Writes the tables of TFLite Metadata, for which no generated module comes with LiteRT.

A table is a mapping from a field's number in `metadata_schema.fbs` to its value. A union takes two
numbers: its kind, and then its table.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import flatbuffers
import numpy as np

Table: TypeAlias = Mapping[int, Any]

#: Kinds of packed file: names for the places along the last axis, or for the tensor's values.
AXIS_LABELS, VALUE_LABELS = 2, 3

FEATURES: Table = {0: np.uint8(1), 1: {}}
#: The last of three axes holds top, left, bottom and right, as shares of the image.
BOXES: Table = {
    0: np.uint8(3),
    1: {0: np.array([1, 0, 3, 2], np.uint32), 1: np.uint8(1)},
    2: {0: np.uint32(2), 1: np.uint32(2)},
}
#: Each element is about one detection.
PER_DETECTION: Table = {**FEATURES, 2: BOXES[2]}


def image(channels: int, height: int, width: int) -> Table:
    color_space = np.uint8(2 if channels == 1 else 1)
    return {0: np.uint8(2), 1: {0: color_space, 1: {0: np.uint32(width), 1: np.uint32(height)}}}


def masks(height: int, width: int) -> Table:
    return {**image(1, height, width), 2: {0: np.uint32(1), 1: np.uint32(2)}}


def audio(sample_rate: int) -> Table:
    return {0: np.uint8(4), 1: {0: np.uint32(sample_rate), 1: np.uint32(1)}}


def normalization(mean: float, std: float) -> Table:
    return {0: np.uint8(1), 1: {0: np.array([mean], np.float32), 1: np.array([std], np.float32)}}


def label_file(name: str, kind: int) -> Table:
    return {0: name, 1: "The names of the classes, one on each line.", 2: np.uint8(kind)}


def tensor(
    name: str, description: str, content: Table, steps: Sequence[Table] = (), files: Sequence[Table] = ()
) -> Table:
    return {0: name, 1: description, 3: content, 4: list(steps) or None, 6: list(files) or None}


def segmenter_options(activation: str) -> Table:
    """What turns a segmenter's output into confidences: `none`, `sigmoid` or `softmax`."""
    options = {0: np.uint8(("none", "sigmoid", "softmax").index(activation)), 1: "1.0.0"}
    return {0: "SEGMENTER_METADATA", 1: _serialize(options, b"V001")}


def model_metadata(
    name: str, inputs: Sequence[Table], outputs: Sequence[Table], custom: Sequence[Table] = ()
) -> bytes:
    subgraph = {2: list(inputs), 3: list(outputs), 9: list(custom) or None}
    # The oldest reader that knows every field: custom entries came in 1.5, and audio in 1.3.
    has_audio = any(each[3][0] == audio(1)[0] for each in inputs)
    reader = "1.5.0" if custom else "1.3.0" if has_audio else "1.0.0"
    return _serialize({0: name, 3: [subgraph], 7: reader}, b"M001")


def _serialize(root: Table, identifier: bytes) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, root), identifier)
    return bytes(builder.Output())


def _write(builder: Any, value: Any) -> Any:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        builder.Prep(16, len(value))
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    fields = {number: field for number, field in value.items() if field is not None}
    written = {n: _write(builder, field) for n, field in fields.items() if not isinstance(field, np.generic)}
    builder.StartObject(max(fields, default=-1) + 1)
    for number, field in fields.items():
        if number in written:
            builder.PrependUOffsetTRelativeSlot(number, written[number], 0)
        elif isinstance(field, np.uint8):
            builder.PrependUint8Slot(number, int(field), 0)
        else:
            builder.PrependUint32Slot(number, int(field), 0)
    return builder.EndObject()
