"""What ONNX's own definitions say about a node: the shapes of its outputs, and its body as simpler ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir

from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.values import Value

#: Constants of more elements are weights, which no shape depends on.
_LONGEST_SHAPE = 64


def schema_of(node: ir.Node, opset: int) -> Any:
    if not onnx.defs.has(node.op_type, opset, node.domain):
        return None
    return onnx.defs.get_schema(node.op_type, opset, node.domain)


def has_body(schema: Any) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def body(
    schema: Any, node: ir.Node, attributes: Mapping[str, ir.Attr], inputs: Sequence[Any]
) -> ir.Function | None:
    """None if the definition does not cover these inputs."""
    if schema.has_context_dependent_function:
        types = [_type(value, {}).SerializeToString() for value in inputs]
        content = schema.get_context_dependent_function_with_opset_version(
            max(schema.context_dependent_function_opset_versions),
            _proto(node, attributes, inputs).SerializeToString(),
            types,
        )
    else:
        content = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    if not content:
        return None
    proto = onnx.FunctionProto.FromString(content)
    defaults = (each.default_value for each in schema.attributes.values())
    proto.ClearField("attribute")
    proto.attribute_proto.extend(default for default in defaults if default.name)
    # A body leaves out the outputs that its node does not have. An empty optional stands for each.
    absent = sorted(set(proto.output).difference(*(each.output for each in proto.node)))
    proto.node.extend(onnx.NodeProto(op_type="Optional", output=[name]) for name in absent)
    return ir.serde.deserialize_function(proto)


def output_shapes(
    schema: Any, node: ir.Node, attributes: Mapping[str, ir.Attr], inputs: Sequence[Any]
) -> dict[int, list[Dim | None]]:
    """By output. This is how an unknown batch is known to be the same one after a convolution."""
    names: dict[Dim, str] = {}
    given = {f"in{index}": value for index, value in enumerate(inputs) if value is not None}
    types = {name: _type(value, names) for name, value in given.items()}
    constants = {
        name: onnx.numpy_helper.from_array(value.data)
        for name, value in given.items()
        if value.is_constant and value.data.size <= _LONGEST_SHAPE
    }
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, _proto(node, attributes, inputs), types, constants
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return {}
    dims = {name: dim for dim, name in names.items()}
    return {
        int(name.removeprefix("out")): [
            dim.dim_value if dim.HasField("dim_value") else dims.get(dim.dim_param)
            for dim in type.tensor_type.shape.dim
        ]
        for name, type in found.items()
    }


def _proto(node: ir.Node, attributes: Mapping[str, ir.Attr], inputs: Sequence[Any]) -> Any:
    return onnx.NodeProto(
        op_type=node.op_type,
        domain=node.domain,
        input=["" if value is None else f"in{index}" for index, value in enumerate(inputs)],
        output=[f"out{index}" if value.name else "" for index, value in enumerate(node.outputs)],
        attribute=[ir.serde.serialize_attribute(attribute) for attribute in attributes.values()],
    )


def _type(value: Any, names: dict[Dim, str]) -> Any:
    if isinstance(value, list) and value:
        return onnx.helper.make_sequence_type_proto(_type(value[0], names))
    if not isinstance(value, Value):
        return onnx.TypeProto()
    shape = [dim if isinstance(dim, int) else names.setdefault(dim, f"n{len(names)}") for dim in value.shape]
    dtype = value.data.dtype if value.is_constant else value.dtype.as_numpy_dtype(0).dtype
    return onnx.helper.make_tensor_type_proto(ir.DataType.from_numpy(dtype), shape)
