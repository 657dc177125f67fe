"""The onnx backend: converts with tf2onnx, and checks on onnxruntime.

Every build imports this module, so heavy libraries are imported inside the stages that use them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild import Backend, BuildError, Context, Exporter, Pass, UsageError, hookimpl, option
from modelbuild_formats import Interface, LoadedModel, ModelRunner
from modelbuild_tf import ENVIRONMENT, PRELOAD

modelbuild_api = 1


@dataclass(frozen=True)
class ExportOnnx(Exporter):
    """Write the model as ONNX."""

    name = "onnx.export"
    consumes, produces = "tf.model", "onnx.model"
    writes = ("model.onnx", "interface.json")
    tools = ("tensorflow", "tf2onnx", "onnx")
    preload = (*PRELOAD, "tf2onnx")
    environment = ENVIRONMENT

    opset: int = option(17, "The version of ONNX's operators, from 14 to 18.")

    def __post_init__(self) -> None:
        if not 14 <= self.opset <= 18:
            raise UsageError(f"tf2onnx has no opset {self.opset}", hint="give 14 to 18", key="options.opset")

    def run(self, context: Context) -> None:
        from modelbuild_onnx.conversion import convert

        interface = Interface.read(context.input)
        if len(interface.signatures) > 1:
            names = ", ".join(signature.name for signature in interface.signatures)
            message = f"an ONNX file holds one signature, and the source has {names}"
            raise BuildError(message, hint="choose one with `source.signatures`", key="source")
        if interface.state:
            message = f"ONNX keeps no state between calls, and the model writes {interface.state[0].name}"
            raise BuildError(message, hint="make the state an input and an output", key="source")
        model = convert(context.input, interface.signature(), self.opset)
        (context.output / "model.onnx").write_bytes(model.SerializeToString())
        interface.write(context.output)
        context.record("onnx", {"opset": self.opset})


@dataclass(frozen=True)
class RunOnnx(ModelRunner):
    """Run the model on onnxruntime."""

    name = "onnx.run"
    consumes = "onnx.model"
    tools = preload = ("onnxruntime",)

    def load(self, context: Context) -> LoadedModel:
        return _Session(context.input / "model.onnx")


class _Session(LoadedModel):
    def __init__(self, file: Path) -> None:
        import onnxruntime

        self._session = onnxruntime.InferenceSession(file)
        self._names = [output.name for output in self._session.get_outputs()]

    def call(self, signature: str, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        return dict(zip(self._names, self._session.run(None, dict(inputs)), strict=True))


@dataclass(frozen=True)
class Annotate(Pass):
    """Store text in the model's metadata, for the app that loads it."""

    name = "onnx.annotate"
    consumes = "onnx.model"
    tools = ("onnx",)

    metadata: Mapping[str, str] = option({}, "Keys and their values.")

    def run(self, context: Context) -> None:
        import onnx

        context.copy_input()
        model = onnx.load(context.input / "model.onnx")
        onnx.helper.set_model_props(model, dict(self.metadata))
        onnx.save(model, context.output / "model.onnx")


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [Backend("onnx", exporters=[ExportOnnx], needs={"float32": True})]


@hookimpl
def modelbuild_runners() -> list[type[ModelRunner]]:
    return [RunOnnx]


@hookimpl
def modelbuild_passes() -> list[type[Pass]]:
    return [Annotate]
