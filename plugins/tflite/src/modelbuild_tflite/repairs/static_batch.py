"""TFLite Micro cannot resize an input, so it runs a model at the batch size that the file stores.

This is for a `.tflite` or a label as the source. Any other has its batch pinned before conversion.

before: x [?, 64] -> y [?, 10]
after:  x [1, 64] -> y [1, 10]
"""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild_formats import Repair, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model


class StaticBatch(Repair[Model, str]):
    name = "static_batch"

    def find(self, model: Model) -> list[str]:
        inputs = (port for signature in flatbuffer.describe(model).signatures for port in signature.inputs)
        return [port.name for port in inputs if port.shape and port.shape[0] is None]

    def rewrite(self, model: Model, inputs: Sequence[str]) -> str:
        for subgraph in model.subgraphs:
            for tensor in subgraph.tensors:
                if -1 not in flatbuffer.indices(tensor.shapeSignature)[1:]:
                    tensor.shapeSignature = None
        return f"pinned the batch of {listed(inputs)} to 1, because the runtime needs static shapes"
