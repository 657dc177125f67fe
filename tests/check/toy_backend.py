"""A workspace plugin whose models are NumPy expressions, so that checks can be tested without a converter."""

import dataclasses
import json
from dataclasses import dataclass

from modelbuild import Backend, Exporter, Importer, Inspector, hookimpl
from modelbuild_formats import CannotRun, Interface, LoadedModel, ModelRunner


@dataclass(frozen=True)
class Import(Importer):
    name = "toy.import"
    formats = ("toy",)
    produces = "toy.source"
    writes = ("interface.json",)

    @classmethod
    def recognise(cls, path):
        return "toy" if path.suffix == ".toy" else None

    def run(self, context):
        model = json.loads(context.input.read_text())
        Interface.from_json(model["interface"]).write(context.output)
        (context.output / "model.toy").write_text(json.dumps(model["steps"]))


@dataclass(frozen=True)
class Export(Exporter):
    name = "toy.export"
    consumes, produces = "toy.source", "toy.model"
    writes = ("model.toy", "layers.json")

    #: A statement to run after the source's own.
    then: str = ""
    quantized: bool = False
    padding: int = 0
    layer: str = "dense"

    def run(self, context):
        steps = json.loads((context.input / "model.toy").read_text())
        (context.output / "model.toy").write_text(json.dumps([*steps, self.then]) + " " * self.padding)
        layers = []
        if self.quantized:
            dataclasses.replace(Interface.read(context.input), quantization="int8").write(context.output)
            layers = [{"name": "stem", "error": 0.01}, {"name": self.layer, "error": 0.4}]
            context.record("layers", layers)
            context.repaired("toy_repair", f"rewrote {self.layer}")
        (context.output / "layers.json").write_text(json.dumps({"version": 1, "layers": layers}))


@dataclass(frozen=True)
class ExportOpaque(Exporter):
    name = "opaque.export"
    consumes, produces = "toy.source", "opaque.model"

    def run(self, context):
        (context.output / "model.bin").write_bytes(bytes(1000))


@dataclass(frozen=True)
class Compile(Exporter):
    name = "vendor.compile"
    consumes, produces = "toy.model", "vendor.model"
    writes = ("model.npu",)
    after_check = True

    def run(self, context):
        (context.output / "model.npu").write_bytes(bytes(2000))
        dataclasses.replace(Interface.read(context.input), details={"arena_bytes": 300}).write(context.output)


class Loaded(LoadedModel):
    def __init__(self, steps):
        self.steps = steps

    def call(self, signature, inputs):
        import numpy as np

        scope = {"np": np, "CannotRun": CannotRun, "signature": signature, "out": {}, **inputs}
        for step in self.steps:
            exec(step, scope)
        return scope["out"]

    def finish(self, output):
        (output / "costs.json").write_text('{"steps": 1}')


@dataclass(frozen=True)
class Run(ModelRunner):
    name = "toy.run"
    consumes = "toy.model"

    def load(self, context):
        return Loaded(json.loads((context.input / "model.toy").read_text()))


@dataclass(frozen=True)
class RunSource(Run):
    name = "toy.reference"
    consumes = "toy.source"


@dataclass(frozen=True)
class Inspect(Inspector):
    name = "toy.inspect"
    consumes = "toy.source"

    def run(self, context):
        facts = {
            **Interface.read(context.input).to_json(),
            "ops": {"ADD": 1, "[bold]MUL\x1b[2J": 3},
            "sizes": {"weights": 2048},
            "details": {"min_runtime": "2.10"},
            "listing": "the listing",
        }
        (context.output / "inspection.json").write_text(json.dumps(facts))


@hookimpl
def modelbuild_importers():
    return [Import]


@hookimpl
def modelbuild_backends():
    return [Backend("toy", [Export]), Backend("opaque", [ExportOpaque]), Backend("vendor", [Export, Compile])]


@hookimpl
def modelbuild_runners():
    return [Run, RunSource]


@hookimpl
def modelbuild_inspectors():
    return [Inspect]
