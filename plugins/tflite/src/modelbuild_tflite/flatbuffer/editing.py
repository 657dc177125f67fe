"""Small changes to a model."""

from __future__ import annotations

import copy
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from modelbuild_tflite.flatbuffer.reading import Model, op_name, opcode_name, raw_bytes


def clone(model: Model) -> Model:
    """A copy that shares only the weights' memory."""
    return copy.deepcopy(model, {id(buffer.data): buffer.data for buffer in model.buffers})


def add_buffer(model: Model, data: NDArray[Any] | bytes) -> int:
    """Store an array of any type, or bytes, and return the index for a tensor's `buffer`."""
    model.buffers.append(schema.BufferT(raw_bytes(data)))
    return len(model.buffers) - 1


def add_tensor(
    subgraph: Any, like: Any, dtype: str, name: str, buffer: int = 0, quantization: Any = None
) -> int:
    """Add a tensor with the shape of another, and return its index."""
    tensor = copy.copy(like)
    tensor.type, tensor.name = getattr(schema.TensorType, dtype.upper()), name.encode()
    tensor.buffer, tensor.quantization = buffer, quantization
    subgraph.tensors.append(tensor)
    return len(subgraph.tensors) - 1


def add_constant(model: Model, subgraph: Any, values: NDArray[Any], name: str) -> int:
    """Add a tensor that holds these values, and return its index."""
    like = schema.TensorT(shape=list(values.shape), hasRank=True)
    return add_tensor(subgraph, like, values.dtype.name, name, add_buffer(model, values))


def add_opcode(model: Model, name: str, version: int = 1) -> int:
    """The `opcodeIndex` of this version of a builtin, which is added if the model lacks it."""
    for index, opcode in enumerate(model.operatorCodes):
        if (opcode_name(opcode), opcode.version) == (name, version):
            return index
    code = getattr(schema.BuiltinOperator, name)
    old_code = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    model.operatorCodes.append(schema.OperatorCodeT(old_code, version=version, builtinCode=code))
    return len(model.operatorCodes) - 1


def new_op(
    model: Model, name: str, version: int, inputs: list[int], outputs: list[int], options: Any = None
) -> Any:
    """A builtin op, for the caller to place in a subgraph. `options` are such as `schema.AddOptionsT()`."""
    op = schema.OperatorT(add_opcode(model, name, version), inputs, outputs)
    if options is not None:
        op.builtinOptions = options
        op.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    return op


def set_op_version(model: Model, op: Any, version: int) -> None:
    """Change the version of this one op."""
    op.opcodeIndex = add_opcode(model, op_name(model, op), version)


def set_metadata(model: Model, name: str, value: bytes) -> None:
    """Add an entry, or replace the one of that name."""
    for entry in model.metadata:
        if entry.name == name.encode() and entry.buffer:
            model.buffers[entry.buffer] = schema.BufferT(raw_bytes(value))
            return
    model.metadata.append(schema.MetadataT(name.encode(), add_buffer(model, value)))
