"""The plugin's stages. Heavy imports wait until one runs.

Their names start with `onnx_source`, which leaves `onnx` to a backend that writes ONNX.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from modelbuild import Context, Converter, File, Importer, Inspector, Stage, option
from modelbuild_formats import LoadedModel, ModelRunner
from modelbuild_onnx_source import recognition
from modelbuild_onnx_source.layout import Layout, with_layout
from modelbuild_tf import ENVIRONMENT, GRAPH_REPAIRS, PRELOAD, InputSpec, Needs


@dataclass(frozen=True)
class _ReadsSource(Stage):
    requires = ("onnx", "onnx-ir", "onnxruntime")

    inputs: Mapping[str, InputSpec] = option({}, "Shapes and constant values of inputs, by name.")
    outputs: tuple[str, ...] = option((), "The outputs to keep, in order. Any tensor's name will do.")
    external_data: Mapping[str, File] = option({}, "The files that hold its weights.", internal=True)


@dataclass(frozen=True)
class ImportOnnx(_ReadsSource, Importer):
    """Import an ONNX file."""

    name = "onnx_source.import"
    produces = "onnx.model"
    writes = ("model.onnx", "interface.json")
    preload = ("onnx_ir",)
    formats = ("onnx",)
    suffixes = {".onnx": "onnx"}

    @classmethod
    def recognise(cls, path: Path) -> str | None:
        return "onnx" if recognition.is_onnx(path) else None

    def with_needs(self, needs: Mapping[str, Any], path: Path | None) -> Self:
        files = recognition.external_files(path) if path and path.is_file() else {}
        return dataclasses.replace(self, external_data={name: File(file) for name, file in files.items()})

    def reference(self) -> RunOnnxSource:
        return RunOnnxSource(self.inputs, self.outputs, self.external_data)

    def run(self, context: Context) -> None:
        from modelbuild_onnx_source import files, folder, ports

        model = files.read(files.gather(context.input, self.external_data))
        ports.select(model, self.inputs, self.outputs)
        folder.save(model, context.output)


@dataclass(frozen=True)
class RunOnnxSource(_ReadsSource, ModelRunner):
    """Run the user's file on onnxruntime, for the results that an artifact must match."""

    name = "onnx_source.run"
    preload = ("onnx_ir", "onnxruntime")

    layout: Layout = option("source", "The layout of the artifact's ports.", internal=True)

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_onnx_source import files, reference

        file = files.gather(context.input, self.external_data)
        return with_layout(reference.load(file, self.inputs, self.outputs), self.layout)


@dataclass(frozen=True)
class ConvertOnnx(Needs, Converter):
    """Translate an ONNX model into TensorFlow's ops."""

    name = "onnx_source.convert"
    consumes, produces = "onnx.model", "tf.model"
    writes = ("saved_model.pb", "interface.json")
    requires = ("onnx", "onnx-ir")
    tools = ("tensorflow", "numpy", "protobuf")
    preload = (*PRELOAD, "onnx_ir")
    environment = ENVIRONMENT
    repairs = (*GRAPH_REPAIRS, "narrowed_float64", "unrolled_rnn")
    keeps_ports = False

    layout: Layout = option("source", "`nhwc` makes every port of four dimensions channels-last.")
    integers: bool = option(False, "Every op is to be quantized to integers.", internal=True)

    def run(self, context: Context) -> None:
        from modelbuild_formats import Repairs
        from modelbuild_onnx_source import folder
        from modelbuild_onnx_source.conversion import convert
        from modelbuild_tf.toolkit import save

        model, interface = folder.load(context.input)
        save(convert(model, interface, self, self.layout, self.integers, Repairs(context)), context.output)

    def memory(self, input_bytes: int) -> int:
        return 2**28 + 6 * input_bytes


@dataclass(frozen=True)
class InspectOnnx(Inspector):
    """Describe an ONNX model: its ports, ops and weights."""

    name = "onnx_source.inspect"
    consumes = "onnx.model"
    requires = ("onnx", "onnx-ir")
    preload = ("onnx_ir",)

    def run(self, context: Context) -> None:
        from modelbuild_onnx_source import folder
        from modelbuild_onnx_source.inspection import describe

        (context.output / "inspection.json").write_text(json.dumps(describe(*folder.load(context.input))))
