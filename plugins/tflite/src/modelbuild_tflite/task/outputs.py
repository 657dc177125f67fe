"""What a task reads from a model: scores, masks, boxes or embeddings."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from modelbuild_formats import counted, listed, shape_text
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.task import schema
from modelbuild_tflite.task.ports import Port, refusal

LABEL_FILE = "labels.txt"

#: In the order of the detection op's results. MediaPipe finds a detector's outputs by these names.
_DETECTIONS = {
    "location": "Each box's top, left, bottom and right, as shares of the image.",
    "category": "Each box's class.",
    "score": "Each box's confidence.",
    "number of detections": "How many of the boxes count.",
}


@dataclass(frozen=True)
class Outputs:
    tensors: Sequence[schema.Table]
    #: The lines of the label file.
    labels: Sequence[str] = ()
    custom: Sequence[schema.Table] = ()


def scores(ports: Sequence[Port], labels: Sequence[str]) -> Outputs:
    for port in ports:
        _require_vector(port)
    named, labels = _named_ports(ports, labels)
    tensors = [
        schema.tensor(
            port.spec.name, "A score for each class.", schema.FEATURES, files=_axis_labels(port in named)
        )
        for port in ports
    ]
    return Outputs(tensors, labels)


def embeddings(ports: Sequence[Port], labels: Sequence[str]) -> Outputs:
    for port in ports:
        _require_vector(port)
    return Outputs([schema.tensor(port.spec.name, "An embedding.", schema.FEATURES) for port in ports])


def masks(ports: Sequence[Port], labels: Sequence[str]) -> Outputs:
    if len(ports) != 1:
        raise refusal(f"reads one output, and the model has {len(ports)}", "keep only that of the masks")
    (port,) = ports
    if len(port.shape) != 4 or None in port.shape or port.shape[0] != 1:
        raise port.wrong_shape("masks of [1, height, width, classes]")
    port.require_type(("float32",))
    _, height, width, classes = flatbuffer.indices(port.shape)
    named, labels = _named_ports(ports, labels)
    are_confidences = port.maker()[0] in ("LOGISTIC", "SOFTMAX")
    activation = "none" if are_confidences else "sigmoid" if classes == 1 else "softmax"
    content, files = schema.masks(height, width), _axis_labels(bool(named))
    tensor = schema.tensor(port.spec.name, "A mask for each class.", content, files=files)
    return Outputs([tensor], labels, [schema.segmenter_options(activation)])


def detections(ports: Sequence[Port], labels: Sequence[str]) -> Outputs:
    roles = [_role(port) for port in ports]
    if sorted(roles) != sorted(_DETECTIONS):
        found = listed((f"`{port.spec.name}` {shape_text(port.spec.shape)}" for port in ports), form="{}")
        raise refusal(
            f"reads four outputs, after non-max suppression, and cannot tell them in {found}",
            "return `boxes` [1, N, 4], `classes` [1, N], `scores` [1, N] and `count` [1], by those names",
        )
    tensors = []
    for port, role in zip(ports, roles, strict=True):
        port.require_type(("float32",))
        content = {"location": schema.BOXES, "number of detections": schema.FEATURES}.get(role)
        files = [schema.label_file(LABEL_FILE, schema.VALUE_LABELS)] if labels and role == "category" else []
        tensors.append(schema.tensor(role, _DETECTIONS[role], content or schema.PER_DETECTION, files=files))
    return Outputs(tensors, labels)


def _role(port: Port) -> str:
    op, place = port.maker()
    if op == "TFLite_Detection_PostProcess":
        return list(_DETECTIONS)[place]
    if len(port.shape) == 3 and port.shape[2] == 4:
        return "location"
    if port.shape in ((1,), (None,)):
        return "number of detections"
    if len(port.shape) == 2 and re.search("(?i)score|conf|prob", port.spec.name):
        return "score"
    return "category" if len(port.shape) == 2 and re.search("(?i)class|categ|label", port.spec.name) else ""


def _require_vector(port: Port) -> None:
    if (
        len(port.shape) not in (2, 4)
        or None in port.shape
        or math.prod(flatbuffer.indices(port.shape[:-1])) != 1
    ):
        raise port.wrong_shape("outputs of [1, N] or [1, 1, 1, N]")
    port.require_type(("float32", "uint8"))


def _named_ports(ports: Sequence[Port], labels: Sequence[str]) -> tuple[list[Port], Sequence[str]]:
    """The ports with a channel for each label, and those labels. A lone channel is the second class's."""
    for names in (labels, labels[1:]) if len(labels) == 2 else (labels,):
        if named := [port for port in ports if port.shape[-1] == len(names)]:
            return named, names
    if labels:
        sizes = listed((port.shape[-1] for port in ports), form="{}")
        raise refusal(
            f"needs a name for each class, and has {counted(len(labels), 'name')} for {sizes} scores",
            "list all the classes in `labels`, with any background class, in the model's order",
            "labels",
        )
    return [], ()


def _axis_labels(wanted: bool) -> list[schema.Table]:
    return [schema.label_file(LABEL_FILE, schema.AXIS_LABELS)] if wanted else []
