"""Planning steps, for this backend and for others that end in a flatbuffer."""

from __future__ import annotations

from modelbuild import Output, Plan
from modelbuild_tflite.stages import Export, WriteCArray


def planned_export(plan: Plan) -> Export | None:
    """The export stage that the target will have, if its backend has one. See `toolkit.footprint`."""
    return plan.configure(Export) if Export in plan.backend.exporters else None


def publish_c_bundle(plan: Plan, model: Output) -> None:
    """Publish `<name>.cc` and `<name>.h` for a folder that has `model.tflite` and `interface.json`."""
    plan.publish(plan.add(WriteCArray(plan.name), model=model))
