"""`tflite.import`."""

from __future__ import annotations

from modelbuild import Context
from modelbuild_formats import Repairs
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.folder import write_folder
from modelbuild_tflite.repairs.missing_signature import MissingSignature
from modelbuild_tflite.source.description import describe_source


def import_model(context: Context) -> None:
    model = flatbuffer.load(context.input)
    Repairs(context).apply(MissingSignature(), model)
    write_folder(model, describe_source(model), context.output)
