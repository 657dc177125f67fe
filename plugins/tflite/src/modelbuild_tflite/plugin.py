"""The hooks of the `tflite` backend."""

from __future__ import annotations

from modelbuild import Backend, Converter, Importer, Inspector, Plan, Runner, Suggestion, hookimpl
from modelbuild_tflite.names import FORMAT, MODEL_FILE
from modelbuild_tflite.planning import export_inputs, planned_export, publish_c_bundle
from modelbuild_tflite.stages import Convert, ExportForApps, Import, Inspect, PrintMlir, RewriteForGpu, Run


class TfliteBackend(Backend):
    def plan(self, plan: Plan) -> None:
        export, print_mlir = planned_export(plan), plan.configure(PrintMlir)
        assert export
        plan.load()
        artifact = plan.then(export, **export_inputs(plan))
        if print_mlir.mlir:
            plan.publish(plan.add(print_mlir, model=artifact.select(MODEL_FILE)))
        if export.runtime == "micro":
            publish_c_bundle(plan, artifact)


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [TfliteBackend("tflite", exporters=[ExportForApps, PrintMlir])]


@hookimpl
def modelbuild_converters() -> list[type[Converter]]:
    return [Convert]


@hookimpl
def modelbuild_needs(plan: Plan) -> dict[str, bool] | None:
    # Micro and the GPU plan all their memory ahead of time, so no shape may be left to run time.
    if FORMAT in plan.formats and (plan.configure(Run).runtime == "micro" or _is_for_gpu(plan)):
        return {"static_batch": True, "no_loops": True, "float32_ports": True}
    return None


@hookimpl(tryfirst=True)
def modelbuild_transform(plan: Plan) -> None:
    if plan.model.format == FORMAT and _is_for_gpu(plan):
        plan.then(RewriteForGpu())


@hookimpl
def modelbuild_suggest_keys() -> list[Suggestion]:
    return [Suggestion("backend", "tflite")]


@hookimpl
def modelbuild_importers() -> list[type[Importer]]:
    return [Import]


@hookimpl
def modelbuild_runners() -> list[type[Runner]]:
    return [Run]


@hookimpl
def modelbuild_inspectors() -> list[type[Inspector]]:
    return [Inspect]


def _is_for_gpu(plan: Plan) -> bool:
    export = planned_export(plan)
    return isinstance(export, ExportForApps) and export.accelerator == "gpu"
