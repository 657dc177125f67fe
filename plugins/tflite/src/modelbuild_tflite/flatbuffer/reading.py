"""Facts about a model's ops and tensors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

#: A `schema.ModelT`. After `load`, its lists and each op's `inputs` and `outputs` are never None.
Model: TypeAlias = Any

_OP_NAMES: dict[int, str] = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}
_DTYPE_NAMES: dict[int, str] = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}
NUMPY_DTYPES = {code: np.dtype(name) for code, name in _DTYPE_NAMES.items() if hasattr(np, name)}


def operators(model: Model) -> Iterator[tuple[Any, Any]]:
    """Every op, as (subgraph, op)."""
    return ((subgraph, op) for subgraph in model.subgraphs for op in subgraph.operators)


def op_name(model: Model, op: Any) -> str:
    """A builtin's name, such as `CONV_2D`, or a custom op's own, such as `FlexMaxPool3D`."""
    return opcode_name(model.operatorCodes[op.opcodeIndex])


def opcode_name(opcode: Any) -> str:
    code = max(opcode.builtinCode, opcode.deprecatedBuiltinCode)
    if code == schema.BuiltinOperator.CUSTOM:
        return str((opcode.customCode or b"").decode(errors="replace"))
    return _OP_NAMES.get(code, f"BUILTIN_{code}")


def op_version(model: Model, op: Any) -> int:
    """The version of the kernel that the op asks of a runtime."""
    return int(model.operatorCodes[op.opcodeIndex].version)


def op_counts(model: Model) -> dict[str, int]:
    """How often each op is used, most used first."""
    names = sorted(op_name(model, op) for _, op in operators(model))
    return dict(Counter(names).most_common())


def custom_ops(model: Model) -> list[str]:
    """The names of ops that are not builtins. Those of Flex ops start with `Flex`."""
    used = (model.operatorCodes[op.opcodeIndex] for _, op in operators(model))
    return sorted({opcode_name(opcode) for opcode in used if opcode.customCode})


def indices(vector: Any) -> list[int]:
    """A shape or a list of tensor indices as plain numbers, whether it is an array, a list or None."""
    return [] if vector is None else [int(number) for number in vector]


def shape_of(tensor: Any) -> list[int]:
    """A tensor's sizes, with -1 for one that is not known."""
    return indices(tensor.shapeSignature) or indices(tensor.shape)


def tensors_at(subgraph: Any, indices: Sequence[int]) -> list[Any]:
    """The tensors at these indices, leaving out an op's omitted inputs."""
    return [subgraph.tensors[index] for index in indices if index >= 0]


def tensor_name(tensor: Any) -> str:
    """The whole name. The converter joins those of the nodes that it fuses with `;`."""
    return str((tensor.name or b"").decode(errors="replace"))


def node_name(tensor: Any) -> str:
    """The first node in a tensor's name, which is the one to show in a message."""
    return tensor_name(tensor).partition(";")[0]


def dtype_name(tensor: Any) -> str:
    """NumPy's name for a tensor's type where it has one, else such as `string`, `int4`, `resource`."""
    return _DTYPE_NAMES.get(tensor.type, f"type_{tensor.type}")


def is_constant(model: Model, tensor: Any) -> bool:
    """Whether the file holds the tensor's values."""
    data = model.buffers[tensor.buffer].data
    return data is not None and len(data) > 0


def is_quantized(tensor: Any) -> bool:
    """Whether the tensor holds integers that stand for real numbers."""
    parameters = tensor.quantization
    if parameters is None or tensor.type == schema.TensorType.FLOAT32:
        return False
    return parameters.details is not None or (parameters.scale is not None and bool(np.any(parameters.scale)))


def constant(model: Model, tensor: Any) -> NDArray[Any] | None:
    """A view of a constant's values; None for any other tensor, or one that NumPy cannot hold."""
    data = model.buffers[tensor.buffer].data
    if data is None or not len(data) or tensor.sparsity or tensor.type not in NUMPY_DTYPES:
        return None
    shape = indices(tensor.shape)
    return np.frombuffer(raw_bytes(data), NUMPY_DTYPES[tensor.type], math.prod(shape)).reshape(shape)


def metadata(model: Model) -> dict[str, bytes]:
    """The model's metadata entries, by name."""
    entries = ((entry.name or b"", model.buffers[entry.buffer].data) for entry in model.metadata)
    return {name.decode(errors="replace"): b"" if data is None else bytes(data) for name, data in entries}


def raw_bytes(data: Any) -> NDArray[np.uint8]:
    if isinstance(data, np.ndarray):
        return np.ascontiguousarray(data).reshape(-1).view(np.uint8)
    return np.frombuffer(bytes(data), np.uint8)
