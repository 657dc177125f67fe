"""Reads, edits and runs a `tflite.model`. This loads NumPy and LiteRT, so import it inside `run`.

    model = read_model(context.input)
    for subgraph, op in flatbuffer.operators(model):
        if flatbuffer.op_name(model, op) == "SOFTMAX":
            op.builtinOptions.beta = 0.5
    write_model(model, context)

A model is made of the objects of `schema`, LiteRT's generated module. `flatbuffer.__all__` lists the
functions on them.
"""

from modelbuild_tflite import flatbuffer
from modelbuild_tflite.export.exporting import Footprint, footprint
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.folder import read_model, write_model
from modelbuild_tflite.running import run_calls

__all__ = [
    "Footprint",
    "Model",
    "flatbuffer",
    "footprint",
    "read_model",
    "run_calls",
    "schema",
    "write_model",
]
