"""The plugin's stages. Their work is in other modules, which only a running stage imports."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild import Context, Converter, Importer, Inspector, Runner, Stage, UsageError, option
from modelbuild_formats import LoadedModel, ModelRunner
from modelbuild_onnx_source import Layout, with_layout
from modelbuild_torch import hub_folder, recognition
from modelbuild_torch.options import CODE, HUB, PT2, WEIGHTS, SourceOptions

FORMAT = "torch.program"
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",
    "HF_HUB_OFFLINE": "1",
    # Threads that spin while they wait make PyTorch many times slower when other stages share the cores.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Without huge pages, a third of a call's time can go to faulting in its large tensors.
    "THP_MEM_ALLOC_ENABLE": "1",
}
_TORCH = ("modelbuild_torch.preloading.tracer",)
_OVERHEAD_BYTES = 600 * 2**20


@dataclass(frozen=True)
class _LoadsSource(SourceOptions):
    tools = ("timm", "torchvision")
    environment = _ENVIRONMENT

    @property
    def requires(self) -> tuple[str, ...]:
        return ("torch", *{PT2: (), HUB: ("safetensors", "transformers")}.get(self.format, ("safetensors",)))

    @property
    def preload(self) -> tuple[str, ...]:
        return (*_TORCH, "modelbuild_torch.preloading.hub") if self.format == HUB else _TORCH

    def memory(self, input_bytes: int) -> int:
        return _OVERHEAD_BYTES + 3 * input_bytes


@dataclass(frozen=True)
class Import(_LoadsSource, Importer):  # type: ignore[misc, override]
    """Read a `.pt2`, weights with their module, or a Hugging Face folder."""

    name = "torch.import"
    formats = (PT2, WEIGHTS, CODE, HUB)
    suffixes = {".pt2": PT2, ".safetensors": WEIGHTS, ".pt": WEIGHTS, ".pth": WEIGHTS}
    produces = FORMAT
    writes = ("model.pt2", "interface.json")

    def __post_init__(self) -> None:
        self.check_keys()

    @classmethod
    def recognise(cls, path: Path) -> str | None:
        return recognition.recognise(path)

    @classmethod
    def files_needed(cls, folder: Path) -> Collection[str] | None:
        return [hub_folder.CONFIG, *hub_folder.weight_files(folder)]

    @classmethod
    def suggest(cls, path: Path, format: str) -> Stage | None:
        if format == CODE:
            raise UsageError(f"{path} is code, with no weights", hint="name the file of its weights")
        if format == WEIGHTS:
            from modelbuild_torch.suggestion import find_module

            return SuggestForWeights(*find_module(path))
        return SuggestForHub() if format == HUB else None

    def reference(self) -> Runner:
        return Run(**{field.name: getattr(self, field.name) for field in dataclasses.fields(SourceOptions)})

    def run(self, context: Context) -> None:
        from modelbuild_torch.importing import import_source

        import_source(self, context)


@dataclass(frozen=True)
class Run(_LoadsSource, ModelRunner):  # type: ignore[misc, override]
    """Run the source in PyTorch."""

    name = "torch.run"

    layout: Layout = option("source", internal=True)

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_torch.running import TorchModel
        from modelbuild_torch.sources.loading import load_model

        return with_layout(TorchModel(load_model(context.input, self, lambda remark: None)), self.layout)


@dataclass(frozen=True)
class ToOnnx(Converter):
    """Write the program as ONNX, with its ports' names and the buffers that calls write."""

    name = "torch.to_onnx"
    consumes, produces = FORMAT, "onnx.model"
    writes = ("model.onnx", "interface.json")
    requires = ("torch", "onnx", "onnx-ir", "onnxscript")
    preload = (*_TORCH, "modelbuild_torch.preloading.exporter")
    environment = _ENVIRONMENT
    repairs = ("masked_rows", "missing_operator", "nearest_resize")

    def memory(self, input_bytes: int) -> int:
        return _OVERHEAD_BYTES + 3 * input_bytes

    def run(self, context: Context) -> None:
        from modelbuild_torch.to_onnx import convert

        convert(context)


@dataclass(frozen=True)
class Inspect(Inspector):
    """Count a program's operators and weights."""

    name = "torch.inspect"
    consumes = FORMAT

    def run(self, context: Context) -> None:
        from modelbuild_torch.inspection import inspect

        (context.output / "inspection.json").write_text(json.dumps(inspect(context.input)))


@dataclass(frozen=True)
class SuggestForHub(Stage):
    """Give a Hugging Face model the inputs that are usual for its kind."""

    name = "torch.suggest_hub"
    writes = ("source.json",)

    def run(self, context: Context) -> None:
        _write_suggestion(context, hub_folder.usual_inputs(hub_folder.read_config(context.input)))


@dataclass(frozen=True)
class SuggestForWeights(Stage):
    """Guess the inputs' shape from the weights of a convolution or a dense layer."""

    name = "torch.suggest_weights"
    writes = ("source.json",)
    requires = ("torch", "safetensors")
    preload = _TORCH
    environment = _ENVIRONMENT

    module: str
    inputs: tuple[str, ...]

    def run(self, context: Context) -> None:
        from modelbuild_torch.sources.weights import read_weights

        kernels = [tensor.shape for tensor in read_weights(context.input).values() if tensor.ndim > 1]
        # Files do not keep the order of layers, and an image has fewer channels than what follows it.
        first = min((each for each in kernels if len(each) > 2), key=lambda each: each[1], default=None)
        first = first or next(iter(kernels), (1, 1))
        shape = [1, first[1], *[224] * (len(first) - 2)]
        _write_suggestion(context, dict.fromkeys(self.inputs, shape), module=self.module)


def _write_suggestion(context: Context, shapes: Mapping[str, list[int]], **keys: Any) -> None:
    inputs = {"inputs": {name: {"shape": shape} for name, shape in shapes.items()}} if shapes else {}
    (context.output / "source.json").write_text(json.dumps({**keys, **inputs}))
