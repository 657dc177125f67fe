"""The hooks behind the target key `quantization`."""

from __future__ import annotations

from typing import Any

from modelbuild import Pass, Plan, Suggestion, UsageError, hookimpl
from modelbuild_quant.planning import plan_flatbuffer, plan_graph
from modelbuild_quant.quantizer import QUANTIZERS, Quantizer, choose_quantizer, no_quantizer
from modelbuild_quant.scheme import GRAPH_MODES, MODES
from modelbuild_quant.settings import Quantization
from modelbuild_quant.stages import FLATBUFFER, GRAPH


@hookimpl
def modelbuild_target_keys() -> dict[str, Any]:
    return {"quantization": Quantization}


@hookimpl
def modelbuild_suggest_keys() -> list[Suggestion]:
    return [Suggestion("quantization", "dynamic", "a smaller model", enabled=False)]


@hookimpl
def modelbuild_extensions(point: str) -> list[Quantizer]:
    if point != QUANTIZERS:
        return []
    return [
        Quantizer(GRAPH, GRAPH_MODES, plan_graph),
        Quantizer(FLATBUFFER, (*MODES, "auto", "recipe"), plan_flatbuffer),
    ]


@hookimpl
def modelbuild_needs(plan: Plan) -> dict[str, bool] | None:
    # A loop is quantized in place, but carries floats, which integer-only hardware cannot take.
    # Nor can it take the CAST behind a float64 port.
    settings = _settings(plan)
    needs = {"no_loops": True, "float32_ports": True, "integers": True}
    return needs if settings and settings.is_integer_only else None


@hookimpl
def modelbuild_transform(plan: Plan) -> None:
    if (settings := _settings(plan)) is None:
        return
    quantizer = choose_quantizer(plan, settings)
    if plan.model.format == quantizer.format:
        _refuse_early_passes(plan)
        quantizer.plan(plan, settings)


@hookimpl(tryfirst=True)
def modelbuild_finish_plan(plan: Plan) -> None:
    # A backend with a `plan` of its own may leave out a format that its exporters name.
    settings = _settings(plan)
    if settings and choose_quantizer(plan, settings).format not in (model.format for model in plan.chain):
        raise no_quantizer(plan)


def _refuse_early_passes(plan: Plan) -> None:
    for stage in (model.stage for model in plan.chain):
        if isinstance(stage, Pass) and stage.after_quantization:
            raise UsageError(
                f"pass {stage.name} must run after quantization, but it takes `{stage.consumes}`, "
                f"and this target is quantized later, as `{plan.model.format}`",
                hint=f"remove that pass or `quantization`, or have the pass consume `{plan.model.format}`",
                code="pass_before_quantization",
                key="passes",
            )


def _settings(plan: Plan) -> Quantization | None:
    settings: Quantization | None = plan.setting("quantization")
    return None if settings is None or settings.is_off else settings
