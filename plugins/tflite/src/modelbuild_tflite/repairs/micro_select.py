"""TFLite Micro has no SELECT, which every Keras 3 Embedding uses to wrap negative indices.

before: SELECT(condition, a, b), all of one shape
after:  SELECT_V2(condition, a, b), or for int32, which that does not take, a * condition + b * !condition
"""

from __future__ import annotations

import copy
from typing import Any

from modelbuild import Context
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.wording import quoted

NAME = "micro_select"


def repair(model: Model, context: Context) -> None:
    names = []
    for subgraph in model.subgraphs if context.may_repair(NAME) else ():
        old, subgraph.operators = subgraph.operators, []
        for op in old:
            shapes = {tuple(flatbuffer.indices(subgraph.tensors[index].shape)) for index in op.inputs}
            if flatbuffer.op_name(model, op) == "SELECT" and len(shapes) == 1:
                _append_select(model, subgraph, *op.inputs, *op.outputs)
                names.append(flatbuffer.node_name(subgraph.tensors[op.outputs[0]]))
            else:
                subgraph.operators.append(op)
    if names:
        context.repaired(NAME, f"wrote {quoted(names)} without SELECT, which Micro lacks")


def _append_select(model: Model, subgraph: Any, condition: int, a: int, b: int, result: int) -> None:
    def like(index: int) -> int:
        subgraph.tensors.append(copy.copy(subgraph.tensors[index]))
        subgraph.tensors[-1].buffer = 0
        return len(subgraph.tensors) - 1

    def add(name: str, inputs: list[int], output: int, options: Any = None) -> int:
        subgraph.operators.append(flatbuffer.new_op(model, name, 1, inputs, [output], options))
        return output

    if flatbuffer.dtype_name(subgraph.tensors[result]) != "int32":
        add("SELECT_V2", [condition, a, b], result)
        return
    sides = ((a, condition), (b, add("LOGICAL_NOT", [condition], like(condition))))
    terms = [
        add("MUL", [side, add("CAST", [chosen], like(result))], like(result), schema.MulOptionsT())
        for side, chosen in sides
    ]
    add("ADD", terms, result, schema.AddOptionsT())
