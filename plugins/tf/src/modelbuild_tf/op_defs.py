"""Definitions of ops that TensorFlow does not have."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf import text_format

from modelbuild import BuildError
from modelbuild_tf.graph import Node, with_inputs
from modelbuild_tf.private import OpDef, OpList, find_op_def, register_op_defs

_KIND = r"string|int|float|bool|type|shape|tensor|func"
_registered: dict[str, str] = {}


DETECTION = "TFLite_Detection_PostProcess"


def detection_op_def() -> str:
    """The op that ends the Object Detection API's graphs for TFLite, which come without its definition."""
    attrs = {
        "float": "h_scale w_scale x_scale y_scale nms_iou_threshold nms_score_threshold",
        "int": "max_classes_per_detection max_detections num_classes",
    }
    return " ".join(
        [
            f"name: '{DETECTION}'",
            *(f"input_arg {{name: '{name}' type: DT_FLOAT}}" for name in ("encodings", "logits", "anchors")),
            *(
                f"output_arg {{name: '{name}' type: DT_FLOAT}}"
                for name in ("boxes", "classes", "scores", "count")
            ),
            *(
                f"attr {{name: '{name}' type: '{kind}'}}"
                for kind, names in attrs.items()
                for name in names.split()
            ),
            "attr {name: 'detections_per_class' type: 'int' default_value {i: 100}}",
            "attr {name: 'use_regular_nms' type: 'bool' default_value {b: false}}",
        ]
    )


def names_detection(function_attrs: Mapping[str, Any]) -> bool:
    return "_implements" in function_attrs and function_attrs["_implements"].func.name == DETECTION


def is_detection_stand_in(call: Node) -> bool:
    """Whether it calls a function that names that op, and whose results do not depend on its arguments."""
    bodies = (body for body in call.graphs if names_detection(body.attrs))
    return any(
        set(body.arguments).isdisjoint(with_inputs(each.node for each in body.results)) for body in bodies
    )


def register(texts: Iterable[str]) -> None:
    """Make ops known to this process. Each text is an OpDef or an OpList; known ops are skipped."""
    for text in texts:
        for op_def in _parse(text):
            if fault := next(_faults(op_def), None):
                raise _invalid(f"the OpDef `{op_def.name}` is invalid: {fault}")
            if find_op_def(op_def.name) is None:
                _registered[op_def.name] = text_format.MessageToString(op_def, as_one_line=True)
                register_op_defs([_registered[op_def.name]])


def custom(ops: Iterable[str]) -> dict[str, str]:
    """Those of `ops` that came from `register`, and so have no kernel, each with its OpDef as text."""
    # TensorFlow's converter may have registered this one itself.
    known = {DETECTION: detection_op_def(), **_registered}
    return {op: known[op] for op in sorted(known.keys() & set(ops))}


def _parse(text: str) -> list[OpDef]:
    try:
        if re.match(r"(\s|#.*\n)*op\b", text):
            return list(text_format.Parse(text, OpList()).op)
        return [text_format.Parse(text, OpDef())]
    except text_format.ParseError as error:
        raise _invalid(f"an OpDef does not parse: {error}") from error


def _faults(op_def: OpDef) -> Iterator[str]:
    """What TensorFlow would answer by ending the process."""
    if not re.fullmatch(r"_.*|[A-Z][A-Za-z0-9>_]*", op_def.name):
        yield "its name must start with a capital letter and hold only letters, digits and `_`"
    arguments = [*op_def.input_arg, *op_def.output_arg]
    names = [part.name for part in (*arguments, *op_def.attr)]
    if len(set(names)) < len(names):
        yield "two of its arguments or attributes have the same name"
    attrs = {attr.name: attr for attr in op_def.attr}
    for attr in op_def.attr:
        if not re.fullmatch(rf"{_KIND}|list\(({_KIND})\)", attr.type):
            yield f"attribute `{attr.name}` has the unknown type `{attr.type}`"
        if attr.has_minimum and attr.type != "int" and not attr.type.startswith("list"):
            yield f"attribute `{attr.name}` cannot have a minimum"
        field = {"string": "s", "int": "i", "float": "f", "bool": "b"}.get(attr.type, attr.type.split("(")[0])
        if attr.HasField("default_value") and attr.default_value.WhichOneof("value") != field:
            yield f"the default of attribute `{attr.name}` is not a {attr.type}"
    for argument in arguments:
        if not argument.name:
            yield "an argument has no name"
        if sum(map(bool, (argument.type, argument.type_attr, argument.type_list_attr))) != 1:
            yield f"`{argument.name}` needs exactly one of `type`, `type_attr` and `type_list_attr`"
        uses = {
            "type": argument.type_attr,
            "list(type)": argument.type_list_attr,
            "int": argument.number_attr,
        }
        for kind, name in uses.items():
            if name and (name not in attrs or attrs[name].type != kind):
                yield f"`{argument.name}` needs an attribute `{name}` of type `{kind}`"
            elif name and kind == "int" and not attrs[name].has_minimum:
                yield f"attribute `{name}` is a length, and needs `has_minimum: true`"


def _invalid(message: str) -> BuildError:
    example = "name: 'Twice' input_arg {name: 'x' type: DT_FLOAT} output_arg {name: 'y' type: DT_FLOAT}"
    return BuildError(message, hint=f"write it like: {example}", code="invalid_op_def", key="source.op_defs")
