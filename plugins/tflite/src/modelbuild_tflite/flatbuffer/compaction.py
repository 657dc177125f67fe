"""Drops what no op uses, and stores equal constants once."""

from __future__ import annotations

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from modelbuild_tflite.flatbuffer.editing import add_buffer
from modelbuild_tflite.flatbuffer.reading import Model, indices, operators

#: A metadata entry in which a compiler has placed each tensor in Micro's arena, by index.
_MEMORY_PLAN = b"OfflineMemoryAllocation"


def compact(model: Model) -> None:
    """Drop unused tensors, buffers and opcodes, and store equal constants once. Indices change."""
    renumbered = [] if any(entry.name == _MEMORY_PLAN for entry in model.metadata) else model.subgraphs
    for index in range(len(renumbered)):
        _drop_tensors(model, index)
    _merge_buffers(model)
    for index, subgraph in enumerate(renumbered):
        _merge_constants(subgraph)
        _drop_tensors(model, index)
    drop_unused_opcodes(model)


def drop_unused_opcodes(model: Model) -> None:
    """A runtime refuses an opcode that it does not know even if no op has it."""
    ops = [op for _, op in operators(model)]
    places = {old: new for new, old in enumerate(sorted({op.opcodeIndex for op in ops}))}
    model.operatorCodes = [model.operatorCodes[old] for old in places]
    for op in ops:
        op.opcodeIndex = places[op.opcodeIndex]


def drop_unused_ops(subgraph: Any) -> None:
    """Remove the ops whose results nothing reads. One without results is there for its effect."""
    needed, kept = set(subgraph.outputs), []
    for op in reversed(subgraph.operators):
        is_control_flow = isinstance(op.builtinOptions, schema.WhileOptionsT | schema.IfOptionsT)
        if is_control_flow or not op.outputs or needed.intersection(op.outputs):
            kept.append(op)
            needed.update(op.inputs)
    subgraph.operators = kept[::-1]


def _drop_tensors(model: Model, subgraph_index: int) -> None:
    subgraph = model.subgraphs[subgraph_index]
    lists = [(node, field) for node in (subgraph, *subgraph.operators) for field in ("inputs", "outputs")]
    lists += [(op, "intermediates") for op in subgraph.operators if op.intermediates is not None]
    used = {index for node, field in lists for index in indices(getattr(node, field))} - {-1}
    blocks = [block for index in used if (block := _blocks(subgraph.tensors[index]))]
    used |= {index for block in blocks for index in (block.scales, block.zeroPoints)} - {-1}

    places = {old: new for new, old in enumerate(sorted(used))}
    subgraph.tensors = [subgraph.tensors[old] for old in places]
    places[-1] = -1
    for node, field in lists:
        setattr(node, field, [places[index] for index in indices(getattr(node, field))])
    for block in blocks:
        block.scales, block.zeroPoints = places[block.scales], places[block.zeroPoints]
    for definition in model.signatureDefs:
        if definition.subgraphIndex == subgraph_index:
            for port in definition.inputs + definition.outputs:
                port.tensorIndex = places[port.tensorIndex]


def _blocks(tensor: Any) -> Any:
    details = tensor.quantization and tensor.quantization.details
    return details if isinstance(details, schema.BlockwiseQuantizationT) else None


def _merge_constants(subgraph: Any) -> None:
    """The int8 quantizer repeats a weight's scales for each op that reads it, as in an unrolled RNN."""
    firsts: dict[tuple[object, ...], int] = {}

    def first_equal(index: int) -> int:
        tensor = subgraph.tensors[index]
        if index < 0 or not tensor.buffer or tensor.isVariable or tensor.sparsity or _blocks(tensor):
            return index
        key: tuple[object, ...] = (tensor.buffer, tensor.type, *indices(tensor.shape))
        if each := tensor.quantization:
            key += (each.quantizedDimension, *(np.asarray(x).tobytes() for x in (each.scale, each.zeroPoint)))
        return firsts.setdefault(key, index)

    for op in subgraph.operators:
        op.inputs = list(map(first_equal, op.inputs))


def _merge_buffers(model: Model) -> None:
    old, model.buffers = model.buffers, [schema.BufferT()]
    # Keyed by a sample of the bytes, so that only likely twins are read in full.
    candidates: dict[tuple[int, bytes], list[int]] = {}

    def own_buffer(data: Any) -> int:
        return add_buffer(model, b"" if data is None else data)

    def shared_buffer(data: Any) -> int:
        alike = candidates.setdefault((len(data), bytes(data[:: len(data) // 256 | 1])), [])
        for index in alike:
            if np.array_equal(model.buffers[index].data, data):
                return index
        alike.append(own_buffer(data))
        return alike[-1]

    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            data = old[tensor.buffer].data
            if data is None or not len(data):
                tensor.buffer = 0
            else:
                tensor.buffer = own_buffer(data) if tensor.isVariable else shared_buffer(data)
    for entry in model.metadata:
        entry.buffer = own_buffer(old[entry.buffer].data)
    if model.metadataBuffer is not None:
        kept = [index for index in indices(model.metadataBuffer) if 0 <= index < len(old)]
        model.metadataBuffer = [own_buffer(old[index].data) for index in kept]
