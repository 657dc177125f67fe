"""Reads and writes `.tflite` files.

Weights are never copied: `load` maps them from the file, and `save` streams them into the new one.
"""

from __future__ import annotations

import copy
import dataclasses
import math
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from modelbuild import BuildError
from modelbuild_tflite.flatbuffer.packed import pack, packed_files, unpack
from modelbuild_tflite.flatbuffer.reading import NUMPY_DTYPES, Model, indices, op_name, operators, raw_bytes

_IDENTIFIER = b"TFL3"
_SIZE_LIMIT = 2**31
#: Kernels read weights with vector loads, and TFLite Micro reads them in place.
_ALIGNMENT = 16


def load(path: Path) -> Model:
    """Read a file, refusing a damaged one. Its arrays may be written to; the file does not change."""
    if not path.stat().st_size:
        raise _damaged(str(path), "it is empty")
    with path.open("rb") as file:
        return parse(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), str(path))


def parse(content: bytes | bytearray | mmap.mmap, name: str = "the model") -> Model:
    """Like `load`, for content in memory. Data stored after the flatbuffer moves into `data`."""
    if content[4:8] != _IDENTIFIER:
        raise _damaged(name, "it does not start as a TFLite flatbuffer does")
    try:
        model = schema.ModelT.InitFromPackedBuf(content)
        _fill_lists(model)
        _attach_trailing_data(model, content)
    except (struct.error, TypeError, ValueError, IndexError, OverflowError) as error:
        raise _damaged(name, "it points past its own end") from error
    if fault := next(_faults(model), None):
        raise _damaged(name, fault)
    if model.externalBuffers:
        raise BuildError(
            f"{name} keeps its weights in other files",
            hint="export the model again as one file",
            code="external_weights",
        )
    packed_files(model).update(unpack(content, name))
    return model


def save(model: Model, path: Path) -> None:
    """Write a model. `path` may be the file that it was loaded from."""
    pieces = _pieces(model)
    path.unlink(missing_ok=True)  # Truncating it would take the mapped weights away.
    with path.open("wb") as file:
        file.writelines(pieces)


def to_bytes(model: Model) -> bytes:
    """What `save` would write."""
    return b"".join(_pieces(model))


def _damaged(name: str, reason: str) -> BuildError:
    return BuildError(
        f"{name} is a damaged or truncated TFLite model: {reason}",
        hint="copy or download the file again, or export it again",
        code="damaged_model",
    )


def _fill_lists(model: Model) -> None:
    for field in ("operatorCodes", "subgraphs", "metadata", "signatureDefs"):
        setattr(model, field, getattr(model, field) or [])
    model.buffers = model.buffers or [schema.BufferT()]
    for definition in model.signatureDefs:
        definition.inputs, definition.outputs = definition.inputs or [], definition.outputs or []
    for subgraph in model.subgraphs:
        subgraph.tensors, subgraph.operators = subgraph.tensors or [], subgraph.operators or []
        for node in (subgraph, *subgraph.operators):
            node.inputs, node.outputs = indices(node.inputs), indices(node.outputs)


def _attach_trailing_data(model: Model, content: Any) -> None:
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        buffer.offset = buffer.size = 0
    for _, op in operators(model):
        if op.largeCustomOptionsOffset > 1:
            size, offset = op.largeCustomOptionsSize, op.largeCustomOptionsOffset
            op.customOptions = np.frombuffer(content, np.uint8, size, offset)
        op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0


def _faults(model: Model) -> Iterator[str]:
    """References that lead nowhere, which would crash a runtime. Only the first is safe to take."""
    if not model.subgraphs:
        yield "it has no graph"
    if any(entry.buffer >= len(model.buffers) for entry in model.metadata):
        yield "a metadata entry has no buffer"
    for subgraph in model.subgraphs:
        yield from _subgraph_faults(model, subgraph)
    for definition in model.signatureDefs:
        if definition.subgraphIndex >= len(model.subgraphs) or not _is_text(definition.signatureKey):
            yield "a signature has no name or no graph"
        subgraph = model.subgraphs[definition.subgraphIndex]
        for entries, ports in ((definition.inputs, subgraph.inputs), (definition.outputs, subgraph.outputs)):
            if not all(_is_text(entry.name) and entry.tensorIndex in ports for entry in entries):
                yield "a signature names an input or output that its graph lacks"


def _subgraph_faults(model: Model, subgraph: Any) -> Iterator[str]:
    count = len(subgraph.tensors)
    if not all(0 <= index < count for index in subgraph.inputs + subgraph.outputs):
        yield "an input or output has no tensor"
    for op in subgraph.operators:
        if op.opcodeIndex >= len(model.operatorCodes):
            yield "an op has no opcode"
        if not all(-1 <= index < count for index in op.inputs + op.outputs + indices(op.intermediates)):
            yield f"a {op_name(model, op)} op uses a tensor that does not exist"
    for tensor in subgraph.tensors:
        if tensor.buffer >= len(model.buffers):
            yield "a tensor has no buffer"
        data = model.buffers[tensor.buffer].data
        if data is not None and len(data) and tensor.type in NUMPY_DTYPES and not tensor.sparsity:
            shape = indices(tensor.shape)
            if min(shape, default=0) < 0 or len(data) < math.prod(shape) * NUMPY_DTYPES[tensor.type].itemsize:
                yield f"a constant of shape {shape} has only {len(data)} bytes"


def _is_text(name: bytes | None) -> bool:
    return name is not None and name.decode(errors="replace").encode() == name


@dataclasses.dataclass(frozen=True)
class _StreamedBuffer:
    """A buffer whose vector starts `position` bytes after the end of what the builder holds."""

    position: int

    def Pack(self, builder: Any) -> Any:
        schema.BufferStart(builder)
        schema.BufferAddData(builder, -self.position)  # A builder counts back from its end.
        return schema.BufferEnd(builder)


class _Builder(flatbuffers.Builder):  # type: ignore[misc]
    """Writes equal vectors once. Zero points alone are two thirds of an int8 model's parameters."""

    def __init__(self) -> None:
        super().__init__(1 << 16)
        self._vectors: dict[bytes, int] = {}

    def CreateNumpyVector(self, vector: Any) -> int:
        # Of the schema's vectors only zero points and StableHLO's attributes have this type.
        if vector.dtype != np.int64:
            return int(super().CreateNumpyVector(vector))
        if (key := vector.tobytes()) not in self._vectors:
            self._vectors[key] = super().CreateNumpyVector(vector)
        return self._vectors[key]


def _pieces(model: Model) -> list[Any]:
    """The file in pieces: its tables, then each buffer's padding, length and data, then its files."""
    tables = copy.copy(model)
    tables.buffers = []
    vectors: list[Any] = []
    end = 0
    for buffer in model.buffers:
        if buffer.data is None or not len(buffer.data):
            tables.buffers.append(schema.BufferT())
            continue
        data = raw_bytes(buffer.data)
        padding = -(end + 4) % _ALIGNMENT
        tables.buffers.append(_StreamedBuffer(end + padding))
        end += padding + 4 + len(data)
        if end >= _SIZE_LIMIT:
            raise BuildError(
                "the model's weights are over 2 GB, the limit of a TFLite flatbuffer",
                hint="split the model, or make it smaller",
                code="model_too_large",
            )
        vectors += [bytes(padding) + struct.pack("<I", len(data)), data.data]
    builder = _Builder()
    builder.Prep(_ALIGNMENT, 0)  # The tables' length becomes a multiple of this.
    builder.Finish(tables.Pack(builder), _IDENTIFIER)
    start = builder.Output()
    return [start, *vectors, pack(packed_files(model), len(start) + end)]
