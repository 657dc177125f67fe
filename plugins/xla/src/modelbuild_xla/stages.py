"""The backend's chain: `tf.model` -> `xla.stablehlo` -> `xla.model`, with its runner and inspectors."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from modelbuild import Backend, Context, Converter, Exporter, Inspector, Plan, Stage
from modelbuild_formats import LoadedModel, ModelRunner
from modelbuild_quant import Scheme
from modelbuild_tf import ENVIRONMENT
from modelbuild_tf import PRELOAD as TENSORFLOW
from modelbuild_xla.c_library.names import LIBRARY
from modelbuild_xla.c_library.stages import BuildLibrary, CompileRuntime
from modelbuild_xla.names import FORMAT, PRELOAD, TOOLS
from modelbuild_xla.options import BatchOptions, CLibrary, ExportOptions
from modelbuild_xla.repairs import DROPPED_DIAGNOSTICS, MISSING_KERNEL

# Not in `names`, which a server imports without the TensorFlow plugin.
WITH_TENSORFLOW = (*TENSORFLOW, *PRELOAD)


@dataclass(frozen=True)
class Lower(BatchOptions, Converter):
    """Compile each signature to StableHLO, with its read-only weights embedded."""

    name = "xla.lower"
    consumes, produces = "tf.model", FORMAT
    writes = ("interface.json",)
    tools = ("tensorflow", *TOOLS)
    environment, preload = ENVIRONMENT, WITH_TENSORFLOW
    repairs = (DROPPED_DIAGNOSTICS, MISSING_KERNEL)
    dumps_ir = True

    @property
    def needs(self) -> Mapping[str, bool]:  # type: ignore[override]
        return {"static_batch": not self.dynamic_batch}

    def run(self, context: Context) -> None:
        from modelbuild_xla.lowering.signatures import lower

        lower(context, dynamic_batch=self.dynamic_batch).write(context.output)

    def memory(self, input_bytes: int) -> int:
        return 10 * input_bytes


@dataclass(frozen=True)
class Quantize(Stage):
    """Store the weights of a StableHLO source in float16 or int8."""

    name = "xla.quantize"
    consumes = produces = FORMAT
    writes = ("interface.json", "layers.json")
    tools, preload = TOOLS, PRELOAD

    scheme: Scheme

    def run(self, context: Context) -> None:
        from modelbuild_xla.quantization import quantize

        quantize(context, self.scheme)


@dataclass(frozen=True)
class Export(ExportOptions, Exporter):
    """Write HLO, as text and as a proto, and StableHLO as a portable artifact."""

    name = "xla.export"
    consumes, produces = FORMAT, "xla.model"
    writes = ("interface.json",)
    tools = TOOLS
    preload = PRELOAD

    def run(self, context: Context) -> None:
        from modelbuild_xla.export import export

        export(self, context)


class XlaBackend(Backend):
    def plan(self, plan: Plan) -> None:
        export = plan.configure(Export)
        plan.load(static_batch=not export.dynamic_batch)
        # The export is the same with a library and without.
        plan.then(replace(export, c_library=False))
        if export.c_library:
            settings = (CLibrary() if export.c_library is True else export.c_library).resolved()
            plan.then(BuildLibrary(settings, plan.name), runtime=plan.add(CompileRuntime(settings)))


@dataclass(frozen=True)
class RunArtifact(ModelRunner):
    """Run the C library or else the HLO proto, carrying state from call to call."""

    name = "xla.run"
    consumes = "xla.model"
    tools = TOOLS
    preload = PRELOAD

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_xla.c_library.loading import LoadedLibrary
        from modelbuild_xla.runtime import LoadedArtifact
        from modelbuild_xla.stablehlo_model import HLO_PROTO, StableHloModel

        if (context.input / LIBRARY).exists():
            return LoadedLibrary(context.input)
        model = StableHloModel.read(context.input)
        stems = model.stems()
        return LoadedArtifact(model, lambda name: (context.input / (stems[name] + HLO_PROTO)).read_bytes())


@dataclass(frozen=True)
class InspectStableHlo(Inspector):
    """Describe a model's signatures, ops and weights."""

    name = "xla.inspect"
    consumes = FORMAT
    tools = TOOLS
    preload = PRELOAD

    def run(self, context: Context) -> None:
        from modelbuild_xla.inspection import inspect

        (context.output / "inspection.json").write_text(json.dumps(inspect(context.input)), encoding="utf-8")


@dataclass(frozen=True)
class InspectArtifact(InspectStableHlo):
    """Describe an artifact's signatures, ops and weights."""

    name = "xla.inspect_artifact"
    consumes = "xla.model"
