"""The stages that `quantization` adds to a target."""

from __future__ import annotations

from modelbuild import Output, Plan, UsageError
from modelbuild_check import check_settings, plan_tuning_samples
from modelbuild_data import plan_data
from modelbuild_quant import stages
from modelbuild_quant.quantizer import unsupported
from modelbuild_quant.scheme import ACTIVATION_TYPES, MICRO_MODES, MODES
from modelbuild_quant.settings import Quantization


def plan_flatbuffer(plan: Plan, settings: Quantization) -> None:
    """Quantize `plan.model`, which is a `tflite.model`."""
    on_micro = plan.configure(stages.Apply).runtime == "micro"
    if on_micro:
        _require_micro_modes(settings)
    if settings.mode == "auto":
        _plan_search(plan, settings, on_micro)
    elif settings.recipe:
        inputs = _plan_calibration(plan, settings) if settings.calibration else {}
        plan.then(stages.ApplyRecipe(settings.recipe), **inputs)
    else:
        inputs = _plan_calibration(plan, settings) if settings.mode in ACTIVATION_TYPES else {}
        stage = stages.ApplyWithTensorFlow if settings.mode == "int8" else stages.Apply
        plan.then(plan.configure(stage, scheme=settings.scheme), **inputs)


def plan_graph(plan: Plan, settings: Quantization) -> None:
    """Shrink the weights of `plan.model`, which is a `tf.model` that will not become a flatbuffer."""
    plan.then(stages.ShrinkWeights(settings.scheme))


def _require_micro_modes(settings: Quantization) -> None:
    for mode in (settings.mode, *settings.modes, *settings.layers.values()):
        if mode and mode not in (*MICRO_MODES, "auto"):
            raise unsupported(f"TFLite Micro cannot run quantization mode `{mode}`", MICRO_MODES)


def _plan_calibration(plan: Plan, settings: Quantization) -> dict[str, Output]:
    samples = plan_calibration_samples(plan, settings)
    return {"ranges": plan.add(stages.Calibrate(), model=plan.model, samples=samples)}


def plan_calibration_samples(plan: Plan, settings: Quantization) -> Output:
    """The target's `calibration`, as calls for `modelbuild_formats.read_calls`. Refuses if it has none."""
    if settings.calibration is None:
        raise UsageError(
            "quantizing activations needs calibration samples, and `quantization.calibration` is not set",
            hint="add `calibration: samples.npz` with a hundred or so real inputs; mode `dynamic` needs none",
            code="calibration_missing",
            key="quantization",
        )
    data = plan_data(plan, settings.calibration, key="quantization.calibration")
    return plan.add(
        stages.Samples(data.source), interface=plan.imported.select("interface.json"), **data.inputs
    )


def _plan_search(plan: Plan, settings: Quantization, on_micro: bool) -> None:
    check = check_settings(plan)
    if check is None or not (check.has_quality_limit or check.max_size):
        raise UsageError(
            "`auto` needs a limit to search against",
            hint="add `check: {max_error: 0.02}`, or `check: {data: test.npz, max_accuracy_drop: 0.01}`",
            code="no_limits",
            key="quantization",
        )
    offered = settings.modes or (MICRO_MODES if on_micro else MODES)
    modes = [mode for mode in MODES if mode in offered and settings.fits_ports(mode)]
    if not modes:
        raise UsageError(
            "none of `quantization.modes` can have that `io`",
            hint="add int8 or int16x8",
            key="quantization.io",
        )
    if not (settings.calibration or settings.modes or settings.has_integer_ports or on_micro):
        modes = [mode for mode in modes if mode not in ACTIVATION_TYPES]

    inputs = _plan_calibration(plan, settings) if ACTIVATION_TYPES.keys() & modes else {}
    tuning = plan_tuning_samples(plan)
    reference = plan.run_reference(tuning)
    if reference is None:
        raise UsageError(
            "`auto` has nothing that can run the source", hint="choose a mode", key="quantization"
        )
    search = plan.configure(
        stages.SearchWithTensorFlow if "int8" in modes else stages.Search,
        scheme=settings.scheme,
        modes=tuple(modes),
        max_trials=settings.max_trials,
        limits=check.limits(),
    )
    plan.then(search, tuning=tuning, reference=reference, **inputs)
