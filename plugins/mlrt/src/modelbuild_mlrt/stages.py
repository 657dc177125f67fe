"""The backend's stages. Their work is imported only when they run."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from modelbuild import Context, Converter, File, Importer, Inspector, Plan, UsageError, did_you_mean, option
from modelbuild_formats import CallsHeader, LoadedModel, ModelRunner
from modelbuild_mlrt.backend_compilers import EXTENSION_POINT, BackendCompiler
from modelbuild_mlrt.options import DEFAULT_COST_THRESHOLD, Batching
from modelbuild_tf import ENVIRONMENT, PRELOAD

ARTIFACT = "model.mlrt"


@dataclass(frozen=True)
class Compile(Converter):
    """Optimize the graph, and compile it to a module whose ops have keys."""

    name = "mlrt.compile"
    consumes, produces = "tf.model", "mlrt.keyed"
    writes = ("module.mlir", "loop_forms.mlir", "interface.json")
    tools = ("tensorflow", "protobuf", "xdsl")
    preload = (*PRELOAD, "xdsl.dialects.func", "xdsl.transforms.canonicalize")
    environment = ENVIRONMENT
    dumps_ir = True

    cluster: str = option(
        "function",
        "What runs of ops become: `function` (TensorFlow functions), `xla` (XLA functions), "
        "`none` (one kernel each) or what a plugin's backend compiler makes of them.",
    )
    batching: bool | Batching = option(False, "Join concurrent calls into batches: `true` or a mapping.")
    compiler: BackendCompiler | None = option(None, internal=True)

    def plan(self, plan: Plan) -> None:
        choices = {"none": None} | {compiler.name: compiler for compiler in plan.extensions(EXTENSION_POINT)}
        if self.cluster not in choices:
            hint = did_you_mean(self.cluster, choices)
            raise UsageError(
                f"there is no backend compiler `{self.cluster}`", hint=hint, key="options.cluster"
            )
        plan.then(replace(self, compiler=choices[self.cluster]))

    def run(self, context: Context) -> None:
        from modelbuild_mlrt.compiling import compile_model

        batching = Batching() if self.batching is True else self.batching or None
        compile_model(context, self.compiler, batching)


@dataclass(frozen=True)
class Lower(Converter):
    """Lower the keyed module to bytecode, and write the bundle."""

    name = "mlrt.lower"
    consumes, produces = "mlrt.keyed", "mlrt.model"
    writes = (ARTIFACT, "interface.json")
    tools, preload, environment = Compile.tools, Compile.preload, ENVIRONMENT
    dumps_ir = True

    costs: File | None = option(
        None, "Measured costs to plan streams and loops by, from `build run --record-costs`."
    )
    streams: bool = option(True, "Run independent parts of a call on several threads.")
    cost_threshold: int = option(DEFAULT_COST_THRESHOLD, "The least work in a stream, in nanoseconds.")

    def __post_init__(self) -> None:
        if self.cost_threshold < 1:
            raise UsageError("`cost_threshold` must be at least 1", key="options.cost_threshold")

    def run(self, context: Context) -> None:
        from modelbuild_mlrt.lowering import lower_model

        costs = self.costs.path if self.costs else None
        lower_model(context, context.output / ARTIFACT, costs, self.cost_threshold if self.streams else None)

    def memory(self, input_bytes: int) -> int:
        return 0


@dataclass(frozen=True)
class Import(Importer):
    """Take a `.mlrt` bundle as it is, once it has proved undamaged."""

    name = "mlrt.import"
    formats = ("mlrt",)
    suffixes = {".mlrt": "mlrt"}
    produces = "mlrt.model"
    writes = Lower.writes
    preload = ("numpy",)

    @classmethod
    def recognise(cls, path: Path) -> str | None:
        from modelbuild_mlrt.bundle import is_bundle

        return "mlrt" if is_bundle(path) else None

    def run(self, context: Context) -> None:
        from modelbuild_mlrt.inspection import verify

        verify(context.input).interface.write(context.output)
        shutil.copytree(context.input, context.output / ARTIFACT)


@dataclass(frozen=True)
class Run(ModelRunner):
    """Run a bundle in the runtime that serves it."""

    name = "mlrt.run"
    consumes = "mlrt.model"
    tools = ("tensorflow", "protobuf", "ml-dtypes")
    preload = PRELOAD
    environment = ENVIRONMENT

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_mlrt.runner import LoadedBundle

        record_costs = CallsHeader.read(context.inputs["samples"]).record_costs
        return LoadedBundle(context.input / ARTIFACT, record_costs)


@dataclass(frozen=True)
class Inspect(Inspector):
    """Describe a bundle, and disassemble its bytecode."""

    name = "mlrt.inspect"
    consumes = "mlrt.model"
    preload = ("numpy",)

    def run(self, context: Context) -> None:
        from modelbuild_mlrt.inspection import write_inspection

        write_inspection(context.input / ARTIFACT, context.output / "inspection.json")
