"""The hooks of the `mlrt` backend."""

from __future__ import annotations

from modelbuild import Backend, Converter, Importer, Inspector, Plan, Runner, UsageError, hookimpl
from modelbuild_mlrt.backend_compilers import EXTENSION_POINT, BackendCompiler, FunctionCompiler, XlaCompiler
from modelbuild_mlrt.stages import Compile, Import, Inspect, Lower, Run


class MlrtBackend(Backend):
    """Its stages are converters, so the route ends at its artifact."""

    @property
    def formats(self) -> tuple[str, ...]:
        return (Lower.produces,)

    def plan(self, plan: Plan) -> None:
        plan.load()
        has_options = any(plan.configure(stage) != stage() for stage in (Compile, Lower))
        if has_options and Lower.consumes not in plan.formats:
            raise UsageError(
                "the source is a bundle that is already compiled, so options cannot change it",
                hint="remove `options`, or name the model that the bundle was built from",
                key="options",
            )


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [MlrtBackend("mlrt", exporters=[Compile, Lower])]


@hookimpl
def modelbuild_converters() -> list[type[Converter]]:
    return [Compile, Lower]


@hookimpl
def modelbuild_extensions(point: str) -> list[BackendCompiler] | None:
    return [FunctionCompiler(), XlaCompiler()] if point == EXTENSION_POINT else None


@hookimpl
def modelbuild_importers() -> list[type[Importer]]:
    return [Import]


@hookimpl
def modelbuild_runners() -> list[type[Runner]]:
    return [Run]


@hookimpl
def modelbuild_inspectors() -> list[type[Inspector]]:
    return [Inspect]
