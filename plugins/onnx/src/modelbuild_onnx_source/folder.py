"""The format `onnx.model`: `model.onnx`, perhaps with external data, and `interface.json`.

A variable of the state is an initializer, whose value after a call is the output `NAME/next`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from modelbuild_formats import Interface, Landmarks, Signature, Tensor
from modelbuild_onnx_source import files, ports

MODEL = "model.onnx"
_FLOATS_COARSEST_FIRST = ("bfloat16", "float16", "float32", "float64")
_ROUNDS = re.compile("(Dynamic)?QuantizeLinear|QLinear|QGemm")
#: Smaller tensors may be shapes, which ONNX's tools do not look for in another file.
_LEAST_EXTERNAL_BYTES = 1024


def next_value(variable: str) -> str:
    return f"{variable}/next"


def save(
    model: ir.Model,
    folder: Path,
    *,
    state: Sequence[str] = (),
    repairs: Sequence[str] = (),
    output_names: Sequence[str] = (),
    landmarks: Sequence[Landmarks] = (),
) -> None:
    """Write an `onnx.model`. `state` names the initializers that calls write.

    `output_names` replaces the graph's names for its ports, as ONNX cannot give an output an input's name.
    """
    ir.save(
        model,
        folder / MODEL,
        external_data=f"{MODEL}.data",
        size_threshold_bytes=_LEAST_EXTERNAL_BYTES,
        convert_attributes=True,
    )
    replace(_describe(model, state, repairs, output_names), landmarks=tuple(landmarks)).write(folder)


def load(folder: Path) -> tuple[ir.Model, Interface]:
    """Read an `onnx.model`. Its weights are mapped, and read when they are used."""
    return files.read(folder / MODEL), Interface.read(folder)


def _describe(
    model: ir.Model, state: Sequence[str], repairs: Sequence[str], names: Sequence[str]
) -> Interface:
    outputs = ports.describe(
        [each for each in model.graph.outputs if each.name not in map(next_value, state)]
    )
    if names:
        outputs = tuple(replace(port, name=name) for port, name in zip(outputs, names, strict=True))
    signature = Signature("serving_default", ports.describe(ports.inputs_of(model)), outputs)
    starts = {name: model.graph.initializers[name].const_value for name in sorted(state)}
    variables = (Tensor(name, ports.type_name(x.dtype), x.shape.numpy()) for name, x in starts.items())
    computed = set(computed_types(model))
    precision = next((name for name in _FLOATS_COARSEST_FIRST if name in computed), "float32")
    # Any rounding to integers can go the other way on another runtime, and the check must know.
    is_rounded = any(
        _ROUNDS.match(node.op_type) and _stored(node.inputs[0]) is None for node in files.nodes(model)
    )
    return Interface(
        (signature,), tuple(variables), precision, "int8" if is_rounded else None, repairs=tuple(repairs)
    )


def computed_types(model: ir.Model) -> Iterator[str]:
    """The types that enter the model. Weights that are cast before any use do not count."""
    yield from (port.dtype for port in ports.describe(ports.inputs_of(model)))
    for node in files.nodes(model):
        if node.op_type == "Cast":
            code = node.attributes["to"].value if "to" in node.attributes else None
            yield from (ports.type_name(each) for each in ir.DataType if each and each == code)
        elif node.op_type != "CastLike":
            weights = (_stored(value) for value in node.inputs if value)
            yield from (ports.type_name(tensor.dtype) for tensor in weights if tensor is not None)


def _stored(value: ir.Value) -> Any:
    """The tensor of an initializer, or of a node such as Constant that holds one."""
    node = value.producer()
    held = node and node.attributes.get("value")
    return held.value if held and held.type == ir.AttributeType.TENSOR else value.const_value
