"""TFLite Micro has no SELECT, which every Keras 3 Embedding uses to wrap negative indices.

before: SELECT(condition, a, b), all of one shape
after:  SELECT_V2(condition, a, b), or for int32, which that does not take, a * condition + b * !condition
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from modelbuild_formats import Repair, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.flatbuffer.replacement import Replacement


class MicroSelect(Repair[Model, tuple[Any, Any]]):
    name = "micro_select"

    def find(self, model: Model) -> list[tuple[Any, Any]]:
        return [
            (subgraph, op)
            for subgraph, op in flatbuffer.operators(model)
            if flatbuffer.op_name(model, op) == "SELECT"
            and len({tuple(flatbuffer.indices(subgraph.tensors[index].shape)) for index in op.inputs}) == 1
        ]

    def rewrite(self, model: Model, selects: Sequence[tuple[Any, Any]]) -> str:
        for subgraph, op in selects:
            _replace(Replacement(model, subgraph, op))
        names = (flatbuffer.node_name(subgraph.tensors[op.outputs[0]]) for subgraph, op in selects)
        return f"wrote {listed(names)} without SELECT, which Micro lacks"


def _replace(new: Replacement) -> None:
    condition, a, b = new.old.inputs
    if new.dtype(a) != "int32":
        new.add("SELECT_V2", [condition, a, b], like=new.old.outputs[0])
    else:
        sides = ((a, condition), (b, new.add("LOGICAL_NOT", [condition])))
        terms = [
            new.add("MUL", [side, new.add("CAST", [chosen], like=a)], schema.MulOptionsT())
            for side, chosen in sides
        ]
        new.add("ADD", terms, schema.AddOptionsT())
    new.finish()
