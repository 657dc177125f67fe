"""`tflite.run` and `tflite.run_source`: which interpreter gets which file."""

from __future__ import annotations

from modelbuild import Context
from modelbuild_formats import CallsHeader, Interface, LoadedModel, Repairs
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.litert import LiteRtInterpreter
from modelbuild_tflite.micro.interpreter import INSTALL_HINT, MicroInterpreter, is_installed
from modelbuild_tflite.names import MODEL_FILE
from modelbuild_tflite.repairs.missing_signature import MissingSignature
from modelbuild_tflite.running import RunningModel
from modelbuild_tflite.source.description import describe_source


def load_model(context: Context, runtime: str) -> LoadedModel:
    """The model of a `tflite.model` folder."""
    path, interface = context.input / MODEL_FILE, Interface.read(context.input)
    if runtime == "micro":
        if is_installed():
            return RunningModel(
                lambda: MicroInterpreter(path.read_bytes(), interface), interface, _is_raw(context)
            )
        context.warn(f"it was run on LiteRT, whose kernels are not Micro's; {INSTALL_HINT}")
    return RunningModel(lambda: LiteRtInterpreter(path), interface, _is_raw(context))


def load_source(context: Context) -> LoadedModel:
    """The user's own file, rewritten only if it has no signature to be called by."""
    model = flatbuffer.load(context.input)
    content = flatbuffer.to_bytes(model) if Repairs().apply(MissingSignature(), model) else context.input
    return RunningModel(lambda: LiteRtInterpreter(content), describe_source(model), _is_raw(context))


def _is_raw(context: Context) -> bool:
    return CallsHeader.read(context.inputs["samples"]).raw
