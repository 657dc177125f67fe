"""The format `onnx.model`: `model.onnx`, perhaps with external data, and `interface.json`.

A variable of the state is an initializer, whose value after a call is the output `NAME/next`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx_ir as ir

from modelbuild_formats import Interface, Signature, Tensor
from modelbuild_onnx_source import files, ports

MODEL = "model.onnx"
_FLOATS_COARSEST_FIRST = ("bfloat16", "float16", "float32", "float64")
#: Smaller tensors may be shapes, which ONNX's tools do not look for in another file.
_LEAST_EXTERNAL_BYTES = 1024


def next_value(variable: str) -> str:
    return f"{variable}/next"


def save(model: ir.Model, folder: Path, *, state: Sequence[str] = (), repairs: Sequence[str] = ()) -> None:
    """Write an `onnx.model`. `state` names the initializers that calls write."""
    ir.save(
        model,
        folder / MODEL,
        external_data=f"{MODEL}.data",
        size_threshold_bytes=_LEAST_EXTERNAL_BYTES,
        convert_attributes=True,
    )
    describe(model, state, repairs).write(folder)


def load(folder: Path) -> tuple[ir.Model, Interface]:
    """Read an `onnx.model`. Its weights are mapped, and read when they are used."""
    return files.read(folder / MODEL), Interface.read(folder)


def describe(model: ir.Model, state: Sequence[str] = (), repairs: Sequence[str] = ()) -> Interface:
    outputs = [value for value in model.graph.outputs if value.name not in map(next_value, state)]
    signature = Signature("serving_default", ports.describe(ports.inputs_of(model)), ports.describe(outputs))
    starts = {name: model.graph.initializers[name].const_value for name in sorted(state)}
    variables = (Tensor(name, ports.type_name(x.dtype), x.shape.numpy()) for name, x in starts.items())
    computed = set(computed_types(model))
    precision = next((name for name in _FLOATS_COARSEST_FIRST if name in computed), "float32")
    return Interface((signature,), state=tuple(variables), precision=precision, repairs=tuple(repairs))


def computed_types(model: ir.Model) -> Iterator[str]:
    """The types that enter the model. Weights that are cast before any use do not count."""
    yield from (port.dtype for port in ports.describe(ports.inputs_of(model)))
    for node in files.nodes(model):
        if node.op_type == "Cast":
            yield from (
                ports.type_name(each) for each in ir.DataType if each and each == node.attributes["to"].value
            )
        elif node.op_type != "CastLike":
            constants = (
                ir.convenience.get_const_tensor(value) for value in node.inputs if value and _is_stored(value)
            )
            yield from (ports.type_name(tensor.dtype) for tensor in constants if tensor is not None)


def _is_stored(value: ir.Value) -> bool:
    """A weight, in an initializer or in a Constant node."""
    node = value.producer()
    return node is None or (
        node.op_type == "Constant" and "value" in node.attributes and not node.attributes["value"].is_ref()
    )
