"""The stages that `quantization` adds to a target."""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild import Output, Plan, UsageError
from modelbuild_check import check_settings, plan_tuning_samples
from modelbuild_data import plan_data
from modelbuild_quant import stages
from modelbuild_quant.quantizer import unsupported
from modelbuild_quant.scheme import ACTIVATION_TYPES, MICRO_MODES, MODES, REFINED_MODES
from modelbuild_quant.settings import Quantization, calibration_missing
from modelbuild_tflite import export_inputs, planned_export


def plan_flatbuffer(plan: Plan, settings: Quantization) -> None:
    """Quantize `plan.model`, which is a `tflite.model`."""
    on_micro = plan.configure(stages.Apply).runtime == "micro"
    if on_micro:
        _require_micro_modes(settings)
    if settings.mode == "auto":
        _plan_search(plan, settings, on_micro)
    elif settings.recipe:
        inputs = {"ranges": _plan_ranges(plan, settings)} if settings.calibration else {}
        plan.then(stages.ApplyRecipe(settings.recipe), **inputs)
    else:
        stage = stages.ApplyWithTensorFlow if settings.mode == "int8" else stages.Apply
        inputs = _plan_inputs(plan, settings, [settings.scheme.mode])
        plan.then(plan.configure(stage, scheme=settings.scheme), **inputs)


def plan_graph(plan: Plan, settings: Quantization) -> None:
    """Shrink the weights of `plan.model`, which is a `tf.model` that will not become a flatbuffer."""
    plan.then(stages.ShrinkWeights(settings.scheme))


def _require_micro_modes(settings: Quantization) -> None:
    for mode in (settings.mode, *settings.modes, *settings.layers.values()):
        if mode and mode not in (*MICRO_MODES, "auto"):
            raise unsupported(f"TFLite Micro cannot run quantization mode `{mode}`", MICRO_MODES)


def _plan_inputs(plan: Plan, settings: Quantization, modes: Sequence[str]) -> dict[str, Output]:
    """The samples and ranges that these modes use."""
    inputs = {}
    if ACTIVATION_TYPES.keys() & modes:
        # Only int8 can do without samples, if the model turns out to have learned its ranges.
        if settings.calibration is None and "int8" not in modes:
            raise calibration_missing()
        inputs["ranges"] = _plan_ranges(plan, settings)
    if settings.calibration and (inputs or (settings.refine and set(REFINED_MODES) & set(modes))):
        inputs["samples"] = plan_calibration_samples(plan, settings)
    return inputs


def _plan_ranges(plan: Plan, settings: Quantization) -> Output:
    inputs = {"samples": plan_calibration_samples(plan, settings)} if settings.calibration else {}
    return plan.add(stages.Calibrate(), model=plan.model, **inputs)


def plan_calibration_samples(plan: Plan, settings: Quantization) -> Output:
    """The target's `calibration`, as calls for `modelbuild_formats.read_calls`. Refuses if it has none."""
    if settings.calibration is None:
        raise calibration_missing()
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
    modes = [mode for mode in MODES if mode in offered and settings.fits(mode)]
    if not modes:
        raise UsageError(
            "none of `quantization.modes` can meet `io` and `require_integer`",
            hint="add int8 or int16x8",
            key="quantization.io",
        )
    if not (settings.calibration or settings.modes or settings.is_integer_only or on_micro):
        modes = [mode for mode in modes if mode not in ACTIVATION_TYPES]

    inputs = _plan_inputs(plan, settings, modes)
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
        export=planned_export(plan),
    )
    plan.then(search, tuning=tuning, reference=reference, **inputs, **export_inputs(plan))
