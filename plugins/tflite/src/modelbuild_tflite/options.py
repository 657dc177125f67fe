"""The keys of a target's `options`, by the stage that takes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from modelbuild import UsageError, option
from modelbuild_data import Preprocessing
from modelbuild_tflite.op_versions import Release

Task = Literal["image_classifier", "object_detector", "image_segmenter", "image_embedder", "audio_classifier"]

TASK_HELP = "Write TFLite Metadata, so that this MediaPipe task can use the model."
ACCELERATOR_HELP = "`gpu` rewrites the model for LiteRT's GPU accelerator, and checks it there."
RUNTIME_HELP = "Where the model runs. `micro` is TFLite Micro, and adds `<name>.cc` and `<name>.h`."


@dataclass(frozen=True)
class ConvertOptions:
    flex_ops: bool = option(False, "Keep ops that have no builtin as TensorFlow ops, for the Flex delegate.")
    custom_ops: bool = option(False, "Keep unknown ops as custom ops, whose kernels the app registers.")
    converter_flags: Mapping[str, Any] = option({}, "Fields of the converter's `ConverterFlags`, by name.")


@dataclass(frozen=True)
class ExportOptions:
    runtime: Literal["litert", "micro"] = option("litert", RUNTIME_HELP)
    min_runtime: Release | None = option(None, 'The oldest runtime that must load the model, such as "2.14".')
    resource_variables: bool = option(True, "Allow variables that keep their values from call to call.")
    metadata: Mapping[str, str] = option({}, "Text entries to store in the model's metadata, by name.")

    def __post_init__(self) -> None:
        if "min_runtime_version" in self.metadata:
            raise UsageError(
                "the metadata entry `min_runtime_version` is worked out from the model's ops",
                hint="remove it; to set a limit, use `options.min_runtime`",
                key="options.metadata.min_runtime_version",
            )


@dataclass(frozen=True)
class AppOptions(ExportOptions):
    """What the `tflite` backend adds, for apps on phones."""

    task: Task | None = option(None, TASK_HELP)
    accelerator: Literal["cpu", "gpu"] = option("cpu", ACCELERATOR_HELP)
    cpu_fallback: bool = option(False, "For `accelerator: gpu`: allow ops that the GPU leaves to the CPU.")
    gpu_precision: Literal["float16", "float32"] = option(
        "float16", "For `accelerator: gpu`: the type that the app lets the GPU compute in."
    )
    preprocessing: Preprocessing | None = option(None, internal=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.accelerator == "gpu" and self.runtime == "micro":
            raise UsageError(
                "TFLite Micro has no GPU accelerator",
                hint="remove `accelerator: gpu` or `runtime: micro`",
                key="options.accelerator",
            )
        if self.accelerator != "gpu" and (self.cpu_fallback or self.gpu_precision != "float16"):
            name = "cpu_fallback" if self.cpu_fallback else "gpu_precision"
            hint = "add `accelerator: gpu`, or remove it"
            raise UsageError(f"`options.{name}` is for the GPU", hint=hint, key=f"options.{name}")
        if self.task and "TFLITE_METADATA" in self.metadata:
            raise UsageError(
                "`task` writes the metadata entry `TFLITE_METADATA`",
                hint="remove one of them",
                key="options.metadata.TFLITE_METADATA",
            )
