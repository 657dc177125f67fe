"""The stages that a check adds to a target."""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild import Output, Pass, Plan, Verdict
from modelbuild_check.files import FLOAT_ONLY, HEADER, INTERFACE, LAYERS, REFERENCE_ONLY
from modelbuild_check.settings import Check
from modelbuild_check.stages import Compare, Describe, Samples, Shipped, Split
from modelbuild_check.subject import Subject
from modelbuild_data import plan_data

#: The format of a `samples` folder that calibrated the model, and that a check falls back on.
CALIBRATION_SAMPLES = "samples.calibration"
#: Backends wrap this format as it is. One that starts from an earlier format converts it, so to check
#: its input would prove nothing of its artifact.
_PACKAGED_FORMAT = "tflite.model"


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


def plan_check(plan: Plan, *, is_last: bool) -> Output | None:
    """Judge the checked model. Unless `is_last`, a vendor's compiler is still to come."""
    model, settings = checked_model(plan), check_settings(plan)
    ships = is_last and model == plan.model
    subject = Subject.of(model, ships=ships)
    inputs = model_inputs(plan, model)
    if settings is None and not has_interface(plan):
        plan.set_verdict(Verdict("off"))
        return None
    if settings is None:
        verdict = plan.add(Describe(subject), **inputs)
    else:
        unchecked = _why_unchecked(plan, model)
        if unchecked and not has_interface(plan) and not settings.names():
            plan.set_verdict(Verdict("unchecked", reason=unchecked))
            return None
        runs = {} if unchecked else _plan_runs(plan, model, settings)
        unchecked = unchecked or (None if runs else "nothing can run the source")
        verdict = plan.add(Compare(subject, settings.limits(), unchecked), **inputs, **runs)
    if is_last and not ships:
        plan_shipping(plan)
    # The compiler then waits for the verdict, but does not rerun when only its figures change.
    return verdict.select(INTERFACE)


def plan_shipping(plan: Plan) -> None:
    """Measure an artifact that was made from the checked model."""
    if verdict := _planned(plan, Describe.produces):
        settings = check_settings(plan) or Check()
        later = tuple(model.stage.name for model in plan.chain[plan.chain.index(checked_model(plan)) + 1 :])
        stage = Shipped(Subject.of(plan.model, ships=True), settings.limits(), later)
        plan.add(stage, model=plan.model, verdict=verdict, interface=verdict.select(INTERFACE))


def checked_model(plan: Plan) -> Output:
    """`plan.checked` or, if nothing can run that, the flatbuffer that was packaged into it."""
    if plan.can_run(plan.checked):
        return plan.checked
    earlier = reversed(plan.chain[: plan.chain.index(plan.checked)])
    return next((model for model in earlier if model.format == _PACKAGED_FORMAT), plan.checked)


def model_inputs(plan: Plan, model: Output) -> dict[str, Output]:
    """A model, and the interface that describes it unless it has its own."""
    return {"model": model} | ({"interface": _interface(plan)} if has_interface(plan) else {})


def has_interface(plan: Plan) -> bool:
    return INTERFACE in plan.imported.stage.writes


def plan_samples(plan: Plan, settings: Check) -> Output:
    # Nothing of the backend or the limits goes in, so a source's targets share one reference run.
    inputs = {"interface": _interface(plan)}
    if settings.data:
        data = plan_data(plan, settings.data, key="check.data")
        return plan.add(Samples(data.source, settings.probes), **inputs, **data.inputs)
    if calibration := _planned(plan, CALIBRATION_SAMPLES):
        inputs["calibration"] = calibration
    return plan.add(Samples(probes=settings.probes), **inputs)


def _why_unchecked(plan: Plan, model: Output) -> str | None:
    if not has_interface(plan):
        return (
            f"{plan.imported.stage.name} does not list interface.json in `writes`, so its inputs are unknown"
        )
    return None if plan.can_run(model) else f"backend `{plan.backend.name}` has no runner"


def _plan_runs(plan: Plan, model: Output, settings: Check) -> dict[str, Output]:
    """The inputs of the comparison, or none if nothing can run the source."""
    split = _planned(plan, Split.produces)
    samples = split.select("verdict") if split else plan_samples(plan, settings)
    reference = plan.run_reference(samples)
    if reference is None:
        return {}
    chain = plan.chain[: plan.chain.index(model) + 1]
    runs = _plan_artifact_runs(plan, chain, samples, reference.select(HEADER))
    inputs = {"samples": samples, "reference": reference, **_clues(plan)}
    return inputs | {name: output for name, output in runs.items() if output}


def _plan_artifact_runs(
    plan: Plan, chain: Sequence[Output], samples: Output, refusals: Output
) -> dict[str, Output | None]:
    """Run the end of the chain, and the models on each side of its quantizer."""

    def run(model: Output, *, plain: bool = False, skip: str | None = REFERENCE_ONLY) -> Output | None:
        skipped = {"skip": samples.select(skip)} if skip else {}
        return plan.run(model, samples, plain=plain, reference=refusals, **skipped)

    place = next((place for place, model in enumerate(chain) if place and _quantizes(model)), None)
    if place is None:
        return {"results": run(chain[-1])}
    before, quantized, after = chain[:place], chain[place], chain[place + 1 :]
    described = [model.select(INTERFACE) for model in before if INTERFACE in model.stage.writes]
    runs = {
        # With no options, so that all variants of a model share the run, whatever runtime they are for.
        "unquantized": run(before[-1], plain=True),
        "unquantized_interface": described[-1] if described else None,
    }
    is_converted = chain[-1].format != quantized.format
    passes = [model for model in after if isinstance(model.stage, Pass)]
    runs["results"] = run(chain[-1], skip=REFERENCE_ONLY if is_converted else FLOAT_ONLY)
    if (is_converted or passes) and plan.can_run(quantized):
        runs["quantized"] = run(quantized, plain=True, skip=None)  # It is the reference of `later`.
        runs["later"] = runs["results"] if is_converted else run(passes[-1], plain=True)
    return runs


def _quantizes(model: Output) -> bool:
    return LAYERS in model.stage.writes and model.format == model.stage.consumes


def _clues(plan: Plan) -> dict[str, Output]:
    """What quantization left behind that can explain a loss."""
    clues = {}
    for output in plan.outputs:
        if LAYERS in output.stage.writes:
            clues["layers"] = output.select(LAYERS)
    if calibration := _planned(plan, CALIBRATION_SAMPLES):
        clues["calibration"] = calibration.select(HEADER)
    return clues


def _interface(plan: Plan) -> Output:
    return plan.imported.select(INTERFACE)


def _planned(plan: Plan, format: str) -> Output | None:
    return next((output for output in reversed(plan.outputs) if output.format == format), None)
