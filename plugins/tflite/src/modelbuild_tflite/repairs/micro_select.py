"""TFLite Micro has no SELECT, which every Keras 3 Embedding uses to wrap negative indices.

before: SELECT(condition, a, b), all of one shape
after:  SELECT_V2(condition, a, b), or for int32, which that does not take, a * condition + b * !condition
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from modelbuild_formats import Repair, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model, schema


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
            place = subgraph.operators.index(op)
            subgraph.operators[place : place + 1] = _replacement(model, subgraph, *op.inputs, *op.outputs)
        names = (flatbuffer.node_name(subgraph.tensors[op.outputs[0]]) for subgraph, op in selects)
        return f"wrote {listed(names)} without SELECT, which Micro lacks"


def _replacement(model: Model, subgraph: Any, condition: int, a: int, b: int, result: int) -> list[Any]:
    ops = []

    def like(index: int) -> int:
        subgraph.tensors.append(copy.copy(subgraph.tensors[index]))
        subgraph.tensors[-1].buffer = 0
        return len(subgraph.tensors) - 1

    def add(name: str, inputs: list[int], output: int, options: Any = None) -> int:
        ops.append(flatbuffer.new_op(model, name, 1, inputs, [output], options))
        return output

    if flatbuffer.dtype_name(subgraph.tensors[result]) != "int32":
        add("SELECT_V2", [condition, a, b], result)
        return ops
    sides = ((a, condition), (b, add("LOGICAL_NOT", [condition], like(condition))))
    terms = [
        add("MUL", [side, add("CAST", [chosen], like(result))], like(result), schema.MulOptionsT())
        for side, chosen in sides
    ]
    add("ADD", terms, result, schema.AddOptionsT())
    return ops
