"""The backend's chain: `tf.model` -> `xla.stablehlo` -> `xla.model`, with its runner and inspectors."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from modelbuild import Backend, Context, Converter, Exporter, Inspector, Plan
from modelbuild_formats import LoadedModel, ModelRunner
from modelbuild_tf import ENVIRONMENT
from modelbuild_xla import FORMAT, PRELOAD, TOOLS
from modelbuild_xla.options import BatchOptions, ExportOptions
from modelbuild_xla.repairs import DROPPED_DIAGNOSTICS

WITH_TENSORFLOW = ("tensorflow", *PRELOAD)


@dataclass(frozen=True)
class Lower(BatchOptions, Converter):
    """Compile each signature to StableHLO, with its read-only weights embedded."""

    name = "xla.lower"
    consumes, produces = "tf.model", FORMAT
    writes = ("interface.json",)
    tools = ("tensorflow", *TOOLS)
    environment, preload = ENVIRONMENT, WITH_TENSORFLOW
    repairs = (DROPPED_DIAGNOSTICS,)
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
        plan.then(export)


@dataclass(frozen=True)
class RunHlo(ModelRunner):
    """Run the HLO proto on XLA's CPU client, carrying state from call to call."""

    name = "xla.run"
    consumes = "xla.model"
    tools = TOOLS
    preload = PRELOAD

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_xla.runtime import LoadedArtifact

        return LoadedArtifact(context.input)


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
