"""TFLite Micro cannot resize an input, so it runs a model at the batch size that the file stores.

This is for a `.tflite` or a label as the source. Any other has its batch pinned before conversion.

before: x [?, 64] -> y [?, 10]
after:  x [1, 64] -> y [1, 10]
"""

from __future__ import annotations

from modelbuild import Context
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.wording import quoted

NAME = "static_batch"


def repair(model: Model, context: Context) -> None:
    inputs = (port for signature in flatbuffer.describe(model).signatures for port in signature.inputs)
    unknown = [port.name for port in inputs if port.shape and port.shape[0] is None]
    if not unknown or not context.may_repair(NAME):
        return
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            if -1 not in flatbuffer.indices(tensor.shapeSignature)[1:]:
                tensor.shapeSignature = None
    context.repaired(NAME, f"pinned the batch of {quoted(unknown)} to 1, because Micro needs static shapes")
