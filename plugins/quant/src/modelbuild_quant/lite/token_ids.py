"""Finds float inputs that hold whole numbers, such as token ids, which a scale would turn into others."""

from __future__ import annotations

from typing import Any

from modelbuild_quant.lite import editing
from modelbuild_quant.lite.kernels import KEEP_SCALE
from modelbuild_tflite.toolkit import Model, flatbuffer

_ON_THE_WAY = KEEP_SCALE | {"ADD", "CEIL", "FLOOR", "ROUND", "SUB"}


def token_ids(model: Model, subgraph: Any) -> set[int]:
    """The float tensors that lead from an input of the subgraph to a CAST into integers."""
    from_inputs = {index for index in subgraph.inputs if editing.is_float(subgraph.tensors[index])}
    ids: set[int] = set()
    ops = [(flatbuffer.op_name(model, op), op) for op in subgraph.operators]
    for name, op in ops:
        if name in _ON_THE_WAY and from_inputs.intersection(op.inputs):
            from_inputs.update(op.outputs)
    for name, op in reversed(ops):
        is_cast = name == "CAST" and flatbuffer.dtype_name(subgraph.tensors[op.outputs[0]]) in (
            "int32",
            "int64",
        )
        if is_cast or ids.intersection(op.outputs):
            ids |= from_inputs.intersection(op.inputs)
    return ids
