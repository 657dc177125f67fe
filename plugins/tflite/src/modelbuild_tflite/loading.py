"""`tflite.run` and `tflite.run_source`: which interpreter gets which file."""

from __future__ import annotations

from modelbuild import Context
from modelbuild_formats import CallsHeader, CannotRun, Interface, LoadedModel, Repairs, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import FoldedPreprocessing, TfliteDetails
from modelbuild_tflite.litert import LiteRtInterpreter
from modelbuild_tflite.micro.interpreter import INSTALL_HINT, MicroInterpreter, is_installed
from modelbuild_tflite.micro.support import app_kernels
from modelbuild_tflite.names import MODEL_FILE
from modelbuild_tflite.repairs.missing_signature import MissingSignature
from modelbuild_tflite.running import Interpreter, RowByRow, RunningModel
from modelbuild_tflite.source.description import describe_source

_WORTH_A_THREAD = 2**24


def load_model(context: Context, runtime: str, accelerator: str, *, has_task: bool) -> LoadedModel:
    """The model of a `tflite.model` folder."""
    path, interface = context.input / MODEL_FILE, Interface.read(context.input)
    on_micro = runtime == "micro" and is_installed()
    if runtime == "micro" and (own_ops := app_kernels(flatbuffer.load(path))):
        raise CannotRun(f"only the board has kernels for {listed(own_ops)}")
    if runtime == "micro" and not on_micro:
        context.warn(f"it was run on LiteRT, whose kernels are not Micro's; {INSTALL_HINT}")
    samples = CallsHeader.read(context.inputs["samples"])
    # A check ends with this run, when other cores are free. Latency is measured on one thread.
    threads = 1 if samples.timed or path.stat().st_size < _WORTH_A_THREAD else 2

    def start() -> Interpreter:
        if on_micro:
            return RowByRow(MicroInterpreter(path.read_bytes(), interface), interface)
        if accelerator == interface.details_as(TfliteDetails).accelerator == "gpu":
            from modelbuild_tflite.gpu.accelerator import GpuInterpreter

            return RowByRow(GpuInterpreter(path, interface), interface)
        return LiteRtInterpreter(path, threads)

    # The samples are the source's. A target that has this one as its source makes its own for the artifact.
    folded = interface.details_as(FoldedPreprocessing) if has_task else FoldedPreprocessing()
    return RunningModel(start, interface, samples.raw, folded)


def load_source(context: Context) -> LoadedModel:
    """The user's own file, rewritten only if it has no signature to be called by."""
    model = flatbuffer.load(context.input)
    content = flatbuffer.to_bytes(model) if Repairs().apply(MissingSignature(), model) else context.input
    samples = CallsHeader.read(context.inputs["samples"])
    return RunningModel(lambda: LiteRtInterpreter(content), describe_source(model), samples.raw)
