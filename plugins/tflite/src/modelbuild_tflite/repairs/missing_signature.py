"""Models converted from a GraphDef, or before TensorFlow 2.5, have no signature to be called by.

before: graph 0, with the tensors `input_1` -> `Identity`
after:  the same, and `serving_default(input_1) -> Identity`
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from modelbuild_formats import Repair
from modelbuild_tflite.flatbuffer import Model, schema


class MissingSignature(Repair[Model, Any]):
    name = "missing_signature"
    required_because = "the model has no signature, so its inputs and outputs have no names"

    def find(self, model: Model) -> list[Any]:
        return [] if model.signatureDefs else [model.subgraphs[0]]

    def rewrite(self, model: Model, graphs: Sequence[Any]) -> str:
        (graph,) = graphs
        inputs, outputs = _entries(graph, graph.inputs, "input"), _entries(graph, graph.outputs, "output")
        model.signatureDefs.append(schema.SignatureDefT(inputs, outputs, b"serving_default", subgraphIndex=0))
        return "added the signature `serving_default`, with the tensors' names"


def _entries(graph: Any, tensors: list[int], kind: str) -> list[Any]:
    names = [(graph.tensors[index].name or b"").decode(errors="replace") for index in tensors]
    if not all(names) or len(set(names)) < len(names):
        names = [f"{kind}_{place}" for place in range(len(tensors))]
    return [schema.TensorMapT(name.encode(), index) for name, index in zip(names, tensors, strict=True)]
