"""`tflite.rewrite_for_gpu`."""

from __future__ import annotations

from modelbuild import BuildError, Context
from modelbuild_formats import Repairs, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.folder import read_model, write_model
from modelbuild_tflite.repairs.gpu_ops import GpuOps
from modelbuild_tflite.repairs.gpu_rank import GpuRank
from modelbuild_tflite.repairs.static_batch import StaticBatch


def rewrite_for_gpu(context: Context) -> None:
    model, repairs = read_model(context.input), Repairs(context)
    repairs.apply(StaticBatch(), model)
    inputs = (port for signature in flatbuffer.describe(model).signatures for port in signature.inputs)
    if unsized := [port.name for port in inputs if port.shape is None or None in port.shape[1:]]:
        raise BuildError(
            f"the GPU accelerator compiles a model for one size, and that of {listed(unsized)} is unknown",
            hint="give it under `source.inputs`",
            code="gpu_unsupported",
            key="options.accelerator",
        )
    repairs.apply(GpuOps(), model)
    repairs.apply(GpuRank(), model)
    flatbuffer.compact(model)
    write_model(model, context)
