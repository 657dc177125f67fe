"""Planning steps, for this backend and for others that end in a flatbuffer."""

from __future__ import annotations

import itertools
from dataclasses import replace

from modelbuild import Output, Pass, Plan
from modelbuild_check import CALIBRATION_SAMPLES
from modelbuild_data import plan_labels
from modelbuild_tflite.names import BEFORE_PASS, FORMAT, MODEL_FILE
from modelbuild_tflite.stages import Export, ExportForApps, WriteCArray


def planned_export(plan: Plan) -> Export | None:
    """The export stage that the target will have, if its backend has one. See `toolkit.footprint`."""
    if ExportForApps in plan.backend.exporters:
        export = plan.configure(ExportForApps)
        return replace(export, preprocessing=plan.setting("preprocessing")) if export.task else export
    return plan.configure(Export) if Export in plan.backend.exporters else None


def export_inputs(plan: Plan) -> dict[str, Output]:
    """What that stage reads besides the model."""
    export = planned_export(plan)
    if not isinstance(export, ExportForApps):
        return {}
    # A pass that has its own writer drops the files that are packed in the model.
    steps = itertools.pairwise(output for output in plan.chain if output.format == FORMAT)
    received = [before.select(MODEL_FILE) for before, after in steps if isinstance(after.stage, Pass)]
    inputs = {f"{BEFORE_PASS}{number}": model for number, model in enumerate(reversed(received))}
    if export.task:
        inputs["source_interface"] = plan.imported.select("interface.json")
    if export.task not in (None, "image_embedder") and (labels := plan_labels(plan)):
        inputs["labels"] = labels
    return inputs


def publish_c_bundle(plan: Plan, model: Output) -> None:
    """Publish `<name>.cc` and `<name>.h` for a folder that has `model.tflite` and `interface.json`.

    The self-test's outputs come from `plan.checked`, so `model` may be what a compiler made of that.
    """
    optional = {
        "runnable": plan.checked if plan.checked.format == FORMAT and plan.checked != model else None,
        "labels": plan_labels(plan),
        "samples": next((each for each in plan.outputs if each.format == CALIBRATION_SAMPLES), None),
    }
    inputs = {name: output for name, output in optional.items() if output}
    plan.publish(plan.add(WriteCArray(plan.name, plan.label), model=model, **inputs))
