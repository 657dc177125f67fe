"""The hooks of the `tflite` backend."""

from __future__ import annotations

from modelbuild import Backend, Converter, Importer, Inspector, Plan, Runner, hookimpl
from modelbuild_tflite.names import FORMAT, MODEL_FILE
from modelbuild_tflite.planning import publish_c_bundle
from modelbuild_tflite.stages import Convert, Export, Import, Inspect, PrintMlir, Run


class TfliteBackend(Backend):
    def plan(self, plan: Plan) -> None:
        export, print_mlir = plan.configure(Export), plan.configure(PrintMlir)
        plan.load()
        artifact = plan.then(export)
        if print_mlir.mlir:
            plan.publish(plan.add(print_mlir, model=artifact.select(MODEL_FILE)))
        if export.runtime == "micro":
            publish_c_bundle(plan, artifact)


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [TfliteBackend("tflite", exporters=[Export, PrintMlir])]


@hookimpl
def modelbuild_converters() -> list[type[Converter]]:
    return [Convert]


@hookimpl
def modelbuild_needs(plan: Plan) -> dict[str, bool] | None:
    # Micro plans all its memory ahead of time, so no shape may be left to run time.
    if FORMAT in plan.formats and plan.configure(Run).runtime == "micro":
        return {"static_batch": True, "no_loops": True}
    return None


@hookimpl
def modelbuild_importers() -> list[type[Importer]]:
    return [Import]


@hookimpl
def modelbuild_runners() -> list[type[Runner]]:
    return [Run]


@hookimpl
def modelbuild_inspectors() -> list[type[Inspector]]:
    return [Inspect]
