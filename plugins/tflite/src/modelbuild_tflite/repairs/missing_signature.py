"""Models converted from a GraphDef, or before TensorFlow 2.5, have no signature to be called by.

before: graph 0, with the tensors `input_1` -> `Identity`
after:  the same, and `serving_default(input_1) -> Identity`
"""

from __future__ import annotations

from typing import Any

from modelbuild import BuildError, Context
from modelbuild_tflite.flatbuffer import Model, schema

NAME = "missing_signature"


def repair(model: Model, context: Context) -> None:
    if model.signatureDefs:
        return
    if not context.may_repair(NAME):
        raise BuildError(
            "the model has no signature, so its inputs and outputs have no names",
            hint=f"remove `{NAME}: false` from the target's `repairs`",
            code="repair_disabled",
            key=f"repairs.{NAME}",
        )
    add_signature(model)
    context.repaired(NAME, "added the signature `serving_default`, with the tensors' names")


def add_signature(model: Model) -> Model:
    graph = model.subgraphs[0]
    inputs, outputs = _entries(graph, graph.inputs, "input"), _entries(graph, graph.outputs, "output")
    model.signatureDefs.append(schema.SignatureDefT(inputs, outputs, b"serving_default", subgraphIndex=0))
    return model


def _entries(graph: Any, tensors: list[int], kind: str) -> list[Any]:
    names = [(graph.tensors[index].name or b"").decode(errors="replace") for index in tensors]
    if not all(names) or len(set(names)) < len(names):
        names = [f"{kind}_{place}" for place in range(len(tensors))]
    return [schema.TensorMapT(name.encode(), index) for name, index in zip(names, tensors, strict=True)]
