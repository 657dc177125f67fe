"""Decoding of attributes. The file has neither their names nor their types, so each kernel's are listed."""

from __future__ import annotations

import struct
from enum import Enum, auto
from typing import Any

from modelbuild_mlrt.bytecode.buffers import VEC, Reader
from modelbuild_mlrt.bytecode.executable import Executable, Kernel
from modelbuild_mlrt.errors import damaged


class Kind(Enum):
    BYTES = auto()
    I32 = auto()
    I64 = auto()
    I64_LIST = auto()
    FUNCTION = auto()
    FUNCTION_LIST = auto()


#: In slot order, which is by name. A kernel that is not listed has no attributes.
KERNEL_ATTRIBUTES: dict[str, dict[str, Kind]] = {
    "call": {"callee": Kind.FUNCTION},
    "mlrt.allocate_control_futures": {"num": Kind.I32},
    "mlrt.async": {"callee": Kind.FUNCTION},
    "mlrt.case": {"branches": Kind.FUNCTION_LIST},
    "mlrt.cond": {"a_true_fn": Kind.FUNCTION, "b_false_fn": Kind.FUNCTION},
    "mlrt.while": {"body_fn": Kind.FUNCTION},
    "tf_mlrt.allocate_futures": {"num_futures": Kind.I32},
    "tf_mlrt.async_executeop": {"node_def": Kind.BYTES, "op_key": Kind.I32},
    "tf_mlrt.async_while": {"body_fn": Kind.FUNCTION, "invariant_size": Kind.I32},
    "tf_mlrt.batch_function": {"device": Kind.BYTES, "f": Kind.FUNCTION, "node_def": Kind.BYTES},
    "tf_mlrt.constop": {"tensor_proto": Kind.BYTES},
    "tf_mlrt.createop": {"node_def": Kind.BYTES, "op_key": Kind.I32},
    "tf_mlrt.executeop": {"node_def": Kind.BYTES, "op_key": Kind.I32},
    "tf_mlrt.get_resource": {"indices": Kind.I64_LIST},
    "tf_mlrt.map_fn": {"body_fn": Kind.FUNCTION, "num_tensor_list_or_flow_in": Kind.I32},
    "tf_mlrt.set_resource": {"index": Kind.I64},
}


def decode_attributes(executable: Executable, kernel: Kernel) -> dict[str, Any]:
    """A kernel's attributes by name, with functions as their names. Extra slots are ignored."""
    kernel_name = executable.kernel_names[kernel.code]
    try:
        return {
            name: _decode(executable, kind, kernel.attributes[position])
            for position, (name, kind) in enumerate(KERNEL_ATTRIBUTES.get(kernel_name, {}).items())
        }
    except (IndexError, struct.error):
        raise damaged(f"a `{kernel_name}` kernel has an attribute that is missing or malformed") from None


def _decode(executable: Executable, kind: Kind, slot: int) -> Any:
    match kind:
        case Kind.BYTES:
            return executable.attributes[slot]
        case Kind.I32:
            return struct.unpack("<i", struct.pack("<I", slot))[0]
        case Kind.I64:
            return struct.unpack("<q", executable.attributes[slot])[0]
        case Kind.I64_LIST:
            return Reader(executable.attributes[slot], VEC.size).numbers(0, "q")
        case Kind.FUNCTION:
            return executable.functions[slot].name
        case Kind.FUNCTION_LIST:
            indices = Reader(executable.attributes[slot], VEC.size).numbers(0, "I")
            return tuple(executable.functions[index].name for index in indices)
