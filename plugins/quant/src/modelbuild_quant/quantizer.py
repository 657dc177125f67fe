"""Quantizers, and which of them a target gets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from modelbuild import Plan, UsageError
from modelbuild_quant.settings import Quantization

#: The extension point through which plugins offer quantizers.
QUANTIZERS = "quantizers"


@dataclass(frozen=True)
class Quantizer:
    """Quantizes one format. A target gets that of the last of its formats which has the mode.

    @hookimpl
    def modelbuild_extensions(point):
        halves = Quantizer("acme.model", ["float16"], lambda plan, settings: plan.then(Halve()))
        return [halves] if point == QUANTIZERS else []
    """

    format: str
    #: The values of `quantization.mode` that it takes. `recipe` stands for `quantization.recipe`.
    modes: Sequence[str]
    #: Extends the chain, whose end has this format, with stages that leave it in the same format.
    plan: Callable[[Plan, Quantization], object]
    #: Whether it is only for sources of its format, and not for a model that was converted to it.
    source_only: bool = False
    #: Later formats whose quantizers it replaces, since they cannot reach the weights once converted.
    overrides: Sequence[str] = ()


def choose_quantizer(plan: Plan, settings: Quantization) -> Quantizer:
    offered: list[Quantizer] = [
        each
        for each in plan.extensions(QUANTIZERS)
        if each.format in (plan.formats[:1] if each.source_only else plan.formats)
    ]
    overridden = {format for each in offered for format in each.overrides}
    offered = [each for each in offered if each.format not in overridden]
    if not offered:
        raise no_quantizer(plan)
    # `none` beside `layers` asks only for the modes of those layers.
    wanted = {settings.mode or "recipe", *settings.layers.values()} - {"none"}
    for format in reversed(plan.formats):
        able = [each for each in offered if each.format == format and wanted <= set(each.modes)]
        if len(able) > 1:
            modules = " and ".join(sorted(each.plan.__module__ for each in able))
            raise UsageError(
                f"several quantizers of `{format}` have that mode: those of {modules}",
                hint="remove one of those plugins",
                code="plugin_fault",
                key="quantization",
            )
        if able:
            return able[0]
    modes = dict.fromkeys(mode for each in offered for mode in ("none", *each.modes))
    lacking = " with ".join(f"`{mode}`" for mode in sorted(wanted - modes.keys() or wanted))
    what = "a quantization recipe" if settings.recipe else f"quantization mode {lacking}"
    raise unsupported(f"backend `{plan.backend.name}` does not support {what}", modes)


def no_quantizer(plan: Plan) -> UsageError:
    formats = ", ".join(plan.formats)
    return UsageError(
        f"this source cannot be quantized for backend `{plan.backend.name}`: "
        f"no quantizer takes any of its formats ({formats})",
        hint="remove `quantization`, or build it with `backend: tflite`",
        code="unsupported_mode",
        key="quantization",
    )


def unsupported(problem: str, modes: Iterable[str]) -> UsageError:
    return UsageError(
        f"{problem}; the modes that apply are {', '.join(modes)}",
        hint="choose one of those",
        code="unsupported_mode",
        key="quantization",
    )
