"""Finds the values that an input may take, when the model uses it to look things up."""

from __future__ import annotations

from typing import Any

from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model

# Ops whose result holds values of their operands, with the places of those operands.
_CARRIERS = {
    **dict.fromkeys(("CAST", "EXPAND_DIMS", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE"), (0,)),
    **dict.fromkeys(("REVERSE_V2", "TILE", "TRANSPOSE", "UNPACK"), (0,)),
    **dict.fromkeys(("SELECT", "SELECT_V2"), (1, 2)),
}


def index_bounds(model: Model, subgraph: Any, tensor: int) -> tuple[float, float] | None:
    """The valid indices of the smallest table that this tensor indexes, if it indexes any."""
    carrying, sizes = {tensor}, []
    for op in subgraph.operators:
        name = flatbuffer.op_name(model, op)
        places = {place for place, index in enumerate(op.inputs) if index in carrying}
        if places.intersection(_CARRIERS.get(name, ())):
            carrying.update(op.outputs)
        elif name == "GATHER" and 1 in places:
            sizes.append(_size(subgraph.tensors[op.inputs[0]], getattr(op.builtinOptions, "axis", 0)))
        elif name == "EMBEDDING_LOOKUP" and 0 in places:
            sizes.append(_size(subgraph.tensors[op.inputs[-1]], 0))
    known = [size for size in sizes if size > 0]
    return (0, min(known) - 1) if known else None


def _size(table: Any, axis: int) -> int:
    shape = flatbuffer.indices(table.shapeSignature) or flatbuffer.indices(table.shape)
    return shape[axis] if -len(shape) <= axis < len(shape) else -1
