"""The backend's stages. Each loads the module that does its work only when it runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from modelbuild import Context, Converter, Exporter, Importer, Inspector, Runner, Stage, option
from modelbuild_formats import LoadedModel, ModelRunner
from modelbuild_tf import ENVIRONMENT
from modelbuild_tf import PRELOAD as TENSORFLOW
from modelbuild_tflite.names import FORMAT, MODEL_FILE, PRELOAD, TOOLS
from modelbuild_tflite.options import (
    ACCELERATOR_HELP,
    RUNTIME_HELP,
    TASK_HELP,
    AppOptions,
    ConvertOptions,
    ExportOptions,
    Task,
)

_FILES = (MODEL_FILE, "interface.json")


def _driver_variables(accelerator: str) -> Mapping[str, str | None]:
    """Those that choose a Vulkan driver. They stay out of the key of a stage that needs none."""
    names = ("LD_LIBRARY_PATH", "VK_DRIVER_FILES", "VK_ICD_FILENAMES")
    return dict.fromkeys(names if accelerator == "gpu" else ())


@dataclass(frozen=True)
class Import(Importer):
    """Read a `.tflite` file, giving it a signature if it has none."""

    name = "tflite.import"
    formats = ("tflite",)
    suffixes = {".tflite": "tflite"}
    produces = FORMAT
    writes = _FILES
    tools = TOOLS
    preload = PRELOAD
    repairs = ("missing_signature",)

    @classmethod
    def recognise(cls, path: Path) -> str | None:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return "tflite" if file.read(8)[4:] == b"TFL3" else None

    def reference(self) -> Runner:
        return RunSource()

    def run(self, context: Context) -> None:
        from modelbuild_tflite.source.importing import import_model

        import_model(context)


@dataclass(frozen=True)
class Convert(ConvertOptions, Converter):
    """Convert to a float TFLite model that has the source's signatures, names and order."""

    name = "tflite.convert"
    consumes, produces = "tf.model", FORMAT
    writes = _FILES
    tools = ("tensorflow", "protobuf", *TOOLS)
    preload = TENSORFLOW
    environment = ENVIRONMENT
    repairs = (
        "dropped_activation",
        "fake_quant_grid",
        "fft_length",
        "flat_boxes",
        "grouped_conv3d",
        "l2_epsilon",
        "long_slice",
        "missing_builtin",
        "padded_nms",
        "scattered_reverse",
        "short_broadcast",
        "soft_nms",
        "softplus_overflow",
        "tiny_arguments",
        "zero_product",
    )
    dumps_ir = True
    needs = {"static_loops": True, "float32": True}

    def run(self, context: Context) -> None:
        from modelbuild_tflite.conversion.converting import convert

        convert(self, context)


@dataclass(frozen=True)
class Export(ExportOptions, Exporter):
    """Verify the model against its runtime, add metadata, and write the artifact."""

    name = "tflite.export"
    consumes = produces = FORMAT
    writes = _FILES
    tools = (*TOOLS, "tflite-micro")
    preload = PRELOAD
    repairs = ("micro_rounding", "micro_select", "old_runtime", "static_batch")

    def run(self, context: Context) -> None:
        from modelbuild_tflite.export.exporting import export

        export(self, context)

    def memory(self, input_bytes: int) -> int:
        return 2 * input_bytes


@dataclass(frozen=True)
class ExportForApps(AppOptions, Export):
    """Verify the model against its runtime and accelerator, add metadata, and write the artifact."""

    @property
    def environment(self) -> Mapping[str, str | None]:  # type: ignore[override]
        return _driver_variables(self.accelerator)


@dataclass(frozen=True)
class RewriteForGpu(Stage):
    """Rewrite what would keep a model off the GPU. This comes before quantization."""

    name = "tflite.rewrite_for_gpu"
    consumes = produces = FORMAT
    writes = _FILES
    tools = TOOLS
    preload = PRELOAD
    repairs = ("gpu_ops", "gpu_rank", "static_batch")

    def run(self, context: Context) -> None:
        from modelbuild_tflite.gpu.rewriting import rewrite_for_gpu

        rewrite_for_gpu(context)


@dataclass(frozen=True)
class PrintMlir(Exporter):
    """Print the artifact as MLIR text in the TFL dialect."""

    name = "tflite.print_mlir"
    consumes, produces = FORMAT, "tflite.mlir"
    writes = ("model.mlir",)
    tools = ("tensorflow",)
    preload = TENSORFLOW
    environment = ENVIRONMENT

    mlir: bool = option(False, "Also write `<name>.mlir`: the artifact as text in the TFL dialect.")

    def run(self, context: Context) -> None:
        from modelbuild_tflite.conversion.converter import to_mlir

        (context.output / "model.mlir").write_text(to_mlir(context.input), encoding="utf-8")


@dataclass(frozen=True)
class WriteCArray(Stage):
    """Write the artifact as C++ source for TFLite Micro. No other stage knows the target's name."""

    name = "tflite.c_array"
    consumes, produces = FORMAT, "tflite.c_array"
    writes = ("model.cc", "model.h")
    tools = (*TOOLS, "tflite-micro")
    preload = PRELOAD

    target: str
    label: str

    def run(self, context: Context) -> None:
        from modelbuild_tflite.micro.c_array import write_c_array

        write_c_array(context, self.label, self.target)


@dataclass(frozen=True)
class Run(ModelRunner):
    """Run a model on LiteRT, on its GPU accelerator, or on the TFLite Micro interpreter."""

    name = "tflite.run"
    consumes = FORMAT
    tools = (*TOOLS, "tflite-micro")
    preload = PRELOAD

    runtime: Literal["litert", "micro"] = option("litert", RUNTIME_HELP)
    accelerator: Literal["cpu", "gpu"] = option("cpu", ACCELERATOR_HELP)
    task: Task | None = option(None, TASK_HELP)

    @property
    def environment(self) -> Mapping[str, str | None]:  # type: ignore[override]
        return _driver_variables(self.accelerator)

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_tflite.loading import load_model

        return load_model(context, self.runtime, self.accelerator, has_task=self.task is not None)

    def memory(self, input_bytes: int) -> int:
        return 3 * input_bytes


@dataclass(frozen=True)
class RunSource(ModelRunner):
    """Run a `.tflite` source on LiteRT, as the reference for what is made from it."""

    name = "tflite.run_source"
    tools = TOOLS
    preload = PRELOAD

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_tflite.loading import load_source

        return load_source(context)


@dataclass(frozen=True)
class Inspect(Inspector):
    """Describe a model's signatures, ops, sizes and quantization."""

    name = "tflite.inspect"
    consumes = FORMAT
    tools = TOOLS
    preload = PRELOAD

    def run(self, context: Context) -> None:
        from modelbuild_tflite.inspection import write_inspection

        write_inspection(context.input, context.output)
