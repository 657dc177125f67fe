"""The stages that a check adds to a target."""

from __future__ import annotations

from modelbuild import Output, Plan
from modelbuild_check.settings import Check
from modelbuild_check.stages import Compare, Describe, Samples, Split
from modelbuild_data import plan_data

#: The format of a `samples` folder that calibrated the model, and that a check falls back on.
CALIBRATION_SAMPLES = "samples.calibration"


def check_settings(plan: Plan) -> Check | None:
    """The target's `check`, or None if it is switched off."""
    setting: Check | bool | None = plan.setting("check")
    if isinstance(setting, Check):
        return setting
    return None if setting is False else Check()


def plan_tuning_samples(plan: Plan) -> Output:
    """Samples on which a search may tune the model. The check then keeps clear of them."""
    settings = check_settings(plan) or Check()
    inputs = {"samples": plan_samples(plan, settings)}
    if settings.data and (calibration := _planned(plan, CALIBRATION_SAMPLES)):
        inputs["calibration"] = calibration
    return plan.add(Split(), **inputs).select("tuning")


def plan_check(plan: Plan) -> None:
    inputs = artifact_inputs(plan)
    shipped = next((name for name in plan.model.stage.writes if name.startswith("model.")), "model.*")
    settings = check_settings(plan)
    if settings is None and not has_interface(plan):
        plan.record("check", {"status": "off"})
        return
    if settings is None:
        plan.add(Describe(shipped), **inputs)
        return
    if not has_interface(plan):
        reason = (
            f"{plan.imported.stage.name} does not list interface.json in `writes`, so its inputs are unknown"
        )
        plan.record("check", {"status": "unchecked", "reason": reason})
        if settings.max_size:
            plan.add(Compare(shipped, settings.limits(), reason), **inputs)
        return

    split = _planned(plan, Split.produces)
    samples = split.select("verdict") if split else plan_samples(plan, settings)
    results = plan.run(plan.model, samples)
    reference = results and plan.run_reference(samples)
    unchecked = None
    if results and reference:
        inputs |= {"samples": samples, "reference": reference, "results": results, **_clues(plan)}
    else:
        unchecked = (
            "nothing can run the source" if results else f"backend `{plan.backend.name}` has no runner"
        )
    plan.add(Compare(shipped, settings.limits(), unchecked), **inputs)


def artifact_inputs(plan: Plan) -> dict[str, Output]:
    """The artifact, and the interface that describes it unless it has its own."""
    return {"model": plan.model} | ({"interface": _interface(plan)} if has_interface(plan) else {})


def has_interface(plan: Plan) -> bool:
    return "interface.json" in plan.imported.stage.writes


def plan_samples(plan: Plan, settings: Check) -> Output:
    # Nothing of the backend or the limits goes in, so a source's targets share one reference run.
    inputs = {"interface": _interface(plan)}
    if settings.data:
        data = plan_data(plan, settings.data, key="check.data")
        return plan.add(Samples(data.source), **inputs, **data.inputs)
    if calibration := _planned(plan, CALIBRATION_SAMPLES):
        inputs["calibration"] = calibration
    return plan.add(Samples(), **inputs)


def _clues(plan: Plan) -> dict[str, Output]:
    """What quantization left behind that can explain a loss."""
    clues = {}
    for output in plan.outputs:
        if "layers.json" in output.stage.writes:
            clues["layers"] = output.select("layers.json")
    if calibration := _planned(plan, CALIBRATION_SAMPLES):
        clues["calibration"] = calibration.select("header.json")
    return clues


def _interface(plan: Plan) -> Output:
    return plan.imported.select("interface.json")


def _planned(plan: Plan, format: str) -> Output | None:
    return next((output for output in reversed(plan.outputs) if output.format == format), None)
