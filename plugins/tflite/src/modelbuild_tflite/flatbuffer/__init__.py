"""Reads, edits and writes a `.tflite` file as objects of LiteRT's generated schema, without TensorFlow."""

from ai_edge_litert import schema_py_generated as schema

from modelbuild_tflite.flatbuffer.compaction import compact, drop_unused_opcodes
from modelbuild_tflite.flatbuffer.editing import (
    add_buffer,
    add_constant,
    add_opcode,
    add_tensor,
    clone,
    new_op,
    set_metadata,
    set_op_version,
)
from modelbuild_tflite.flatbuffer.files import load, parse, save, to_bytes
from modelbuild_tflite.flatbuffer.packed import packed_files
from modelbuild_tflite.flatbuffer.reading import (
    Model,
    constant,
    custom_ops,
    dtype_name,
    indices,
    is_constant,
    is_quantized,
    metadata,
    node_name,
    op_counts,
    op_name,
    op_version,
    opcode_name,
    operators,
    shape_of,
    tensor_name,
    tensors_at,
)
from modelbuild_tflite.flatbuffer.signatures import add_aliases, describe, find_aliases

__all__ = [
    "Model",
    "add_aliases",
    "add_buffer",
    "add_constant",
    "add_opcode",
    "add_tensor",
    "clone",
    "compact",
    "constant",
    "custom_ops",
    "describe",
    "drop_unused_opcodes",
    "dtype_name",
    "find_aliases",
    "indices",
    "is_constant",
    "is_quantized",
    "load",
    "metadata",
    "new_op",
    "node_name",
    "op_counts",
    "op_name",
    "op_version",
    "opcode_name",
    "operators",
    "packed_files",
    "parse",
    "save",
    "schema",
    "set_metadata",
    "set_op_version",
    "shape_of",
    "tensor_name",
    "tensors_at",
    "to_bytes",
]
