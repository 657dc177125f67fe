"""A graph's inputs and outputs: choosing them, and describing them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from modelbuild import BuildError, did_you_mean
from modelbuild_formats import Tensor, listed, shape_text
from modelbuild_tf import InputSpec

#: The types that tensors are computed in. Others, such as int4, can only be constants to dequantize.
TYPES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "bfloat16", "float16", "float32", "float64",
)  # fmt: skip


def type_name(dtype: ir.DataType) -> str:
    return "string" if dtype == ir.DataType.STRING else str(dtype.numpy().name)


def inputs_of(model: ir.Model) -> list[ir.Value]:
    """Older models list their weights as inputs too."""
    return [value for value in model.graph.inputs if not value.is_initializer()]


def dimensions(value: ir.Value) -> tuple[int | None, ...] | None:
    """Some exporters write -1 for an unknown dimension."""
    if value.shape is None:
        return None
    return tuple(dim if isinstance(dim, int) and dim >= 0 else None for dim in value.shape)


def describe(ports: Sequence[ir.Value]) -> tuple[Tensor, ...]:
    """An output that was inside the model may have no type yet. Until translation tells, it is float32."""
    return tuple(Tensor(port.name, _port_type(port), dimensions(port)) for port in ports)


def _port_type(port: ir.Value) -> str:
    if port.type is None or isinstance(port.type, ir.TensorType):
        return type_name(port.dtype or ir.DataType.FLOAT)
    return type(port.type).__name__.removesuffix("Type").lower()


def select(model: ir.Model, inputs: Mapping[str, InputSpec], outputs: Sequence[str] = ()) -> None:
    """Apply `source.inputs` and `source.outputs` in place, and drop the nodes that no output needs."""
    graph, ports = model.graph, {value.name: value for value in inputs_of(model)}
    _require_known("input", inputs, ports, ports)
    for name, spec in inputs.items():
        _refine(ports[name], spec)
        if spec.value is not None:
            _bind(ports[name], spec.value)
            graph.register_initializer(ports[name])
    if inputs.keys() == ports.keys():
        graph.inputs[:] = [ports[name] for name in inputs]
    graph.inputs[:] = inputs_of(model)
    if outputs:
        known = {value.name: value for node in graph for value in node.outputs}
        known |= {value.name: value for value in graph.outputs}
        _require_known("output", outputs, known, [value.name for value in graph.outputs])
        graph.outputs[:] = [known[name] for name in dict.fromkeys(outputs)]
    _drop_unused(graph)


def _drop_unused(graph: ir.Graph) -> None:
    for node in reversed(graph):
        if not any(value.uses() or value.is_graph_output() for value in node.outputs):
            graph.remove(node, safe=True)
    for name, value in list(graph.initializers.items()):
        if not value.uses() and not value.is_graph_output():
            del graph.initializers[name]


def _require_known(noun: str, names: Iterable[str], known: Collection[str], shown: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise BuildError(
                f"the model has no {noun} `{name}`; it has {listed(shown, 12) or 'none'}",
                hint=did_you_mean(name, known),
                code=f"unknown_{noun}",
                key=f"source.{noun}s",
            )


def _refine(port: ir.Value, spec: InputSpec) -> None:
    if spec.kind != "parameter":
        raise _bad_input(port, "kind", "cannot be a resource, since ONNX has none", "remove `kind`")
    if spec.dtype not in (None, _port_type(port)):
        raise _bad_input(
            port, "dtype", f"is {_port_type(port)} in the model, not {spec.dtype}", "remove `dtype`"
        )
    known, given = dimensions(port), spec.dimensions
    if given is None:
        return
    if known is None:
        port.shape = ir.Shape(given)
        return
    if len(known) != len(given) or any(
        None not in (a, b) and a != b for a, b in zip(known, given, strict=True)
    ):
        problem = f"has the shape {shape_text(known)} in the model, so it cannot be {shape_text(given)}"
        raise _bad_input(port, "shape", problem, "a shape can only fill in dimensions that are unknown")
    port.shape = ir.Shape([old if new is None else new for old, new in zip(port.shape, given, strict=True)])


def _bind(port: ir.Value, given: Any) -> None:
    shape = dimensions(port)
    try:
        value = np.asarray(given, port.dtype.numpy())
        if value.dtype.kind in "iub" and not np.array_equal(value, given):
            raise ValueError(given)
        if shape is not None:
            own = (1,) * (len(shape) - value.ndim) + value.shape
            value = np.broadcast_to(value, [b if a is None else a for a, b in zip(shape, own, strict=True)])
    except (ValueError, TypeError, OverflowError) as error:
        problem = f"is {_port_type(port)} {shape_text(shape)}, and cannot take the value {given!r:.60}"
        raise _bad_input(port, "value", problem, "give a value of that type and shape") from error
    port.const_value, port.shape = ir.tensor(value.copy(), name=port.name), ir.Shape(value.shape)


def _bad_input(port: ir.Value, key: str, problem: str, hint: str) -> BuildError:
    return BuildError(
        f"input `{port.name}` {problem}",
        hint=hint,
        code="invalid_input",
        key=f"source.inputs.{port.name}.{key}",
    )
