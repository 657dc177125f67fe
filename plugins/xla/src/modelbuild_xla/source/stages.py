"""The importer of StableHLO and HLO, its reference, and the way on to a `tf.model`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from modelbuild import Context, Converter, Importer, Runner, option
from modelbuild_formats import LoadedModel, ModelRunner
from modelbuild_tf import ENVIRONMENT, STATIC_BATCH
from modelbuild_xla.names import FORMAT, PRELOAD, TOOLS
from modelbuild_xla.source.recognition import recognise
from modelbuild_xla.source.settings import Ports
from modelbuild_xla.stages import WITH_TENSORFLOW


@dataclass(frozen=True)
class ImportStableHlo(Ports, Importer):
    """Read StableHLO (text, bytecode or a JAX export) or HLO (text or a proto)."""

    name = "xla.import"
    formats = ("stablehlo", "hlo")
    suffixes = {
        **dict.fromkeys([".stablehlo", ".stablehlo.bc", ".stablehlo.mlir", ".mlirbc"], "stablehlo"),
        **dict.fromkeys([".hlo", ".hlo.pb", ".hlo.txt"], "hlo"),
    }
    consumes, produces = "xla.model", FORMAT
    writes = ("interface.json",)
    tools, preload = TOOLS, PRELOAD
    repairs = (STATIC_BATCH,)

    static_batch: bool = option(False, internal=True)
    choose_cpu: bool = option(False, internal=True)

    @classmethod
    def recognise(cls, path: Path) -> str | None:
        return recognise(path)

    def run(self, context: Context) -> None:
        from modelbuild_xla.source.reading import pin_batch, read_source

        model = read_source(context.input, self, choose_cpu=self.choose_cpu)
        (pin_batch(model, context) if self.static_batch else model).write(context.output)

    def reference(self) -> Runner:
        return RunSource(Ports(self.inputs, self.outputs))


@dataclass(frozen=True)
class ToTensorFlow(Converter):
    """Wrap StableHLO in a TensorFlow graph, for the backends that start from one."""

    name = "xla.to_tf"
    consumes, produces = FORMAT, "tf.model"
    writes = ("interface.json",)
    tools = ("tensorflow", *TOOLS)
    environment, preload = ENVIRONMENT, WITH_TENSORFLOW
    needs = {"static_batch": True, "choose_cpu": True}
    keeps_ports = False

    #: For the reference, which must lose the index of the platform as the import does.
    choose_cpu: bool = option(True, internal=True)

    def run(self, context: Context) -> None:
        from modelbuild_xla.source.platforms import require_platform
        from modelbuild_xla.source.wrapping import save_as_tf_model
        from modelbuild_xla.stablehlo_model import StableHloModel

        model = StableHloModel.read(context.input)
        require_platform(model.interface)
        save_as_tf_model(model, context.output)


@dataclass(frozen=True)
class RunSource(ModelRunner):
    """Run the source's own module on XLA's CPU client."""

    name = "xla.run_source"
    tools = TOOLS
    preload = PRELOAD

    ports: Ports = option(Ports(), internal=True)
    choose_cpu: bool = option(False, internal=True)

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_xla.runtime import LoadedStableHlo
        from modelbuild_xla.source.reading import read_source

        return LoadedStableHlo(read_source(context.input, self.ports, choose_cpu=self.choose_cpu))
