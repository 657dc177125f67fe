"""The target key `quantization`."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import ClassVar, Literal

from modelbuild import File, UsageError, option
from modelbuild_check import SampleSource
from modelbuild_quant.scheme import ACTIVATION_TYPES, MODE_OF_KEY, MODES, Mode, ModeOptions, Scheme

_PORT_TYPES = {"int8": {"float32", "int8", "uint8"}, "int16x8": {"float32", "int16"}}
#: The keys that only some modes use. `auto` takes any, for the modes that it tries.
_MODES_OF_KEY = {
    **{key: (mode,) for key, mode in MODE_OF_KEY.items()},
    "io": tuple(ACTIVATION_TYPES),
    "require_integer": tuple(ACTIVATION_TYPES),
    "max_trials": ("auto",),
    "modes": ("auto",),
}


@dataclass(frozen=True)
class Quantization(ModeOptions):
    """How to make the model smaller. Give a mode alone, or a mapping."""

    shorthand: ClassVar[str] = "mode"

    mode: Mode | Literal["auto"] | None = option(
        None, "What to quantize; `auto` searches for the smallest model within the limits of `check`."
    )
    calibration: SampleSource | None = option(
        None, "Typical inputs. `int8` and `int16x8` need them; `dynamic` and `weight_*` round by them."
    )
    recipe: File | None = option(None, "An ai-edge-quantizer recipe in JSON, in place of `mode`.")
    modes: tuple[Mode, ...] = option((), "For `auto`: the modes to try; by default all.")
    max_trials: int = option(40, "For `auto`: the most variants to try.")

    def __post_init__(self) -> None:
        given = [field.name for field in dataclasses.fields(self) if self._is_given(field)]
        if self.recipe:
            if others := [key for key in given if key not in ("recipe", "calibration")]:
                raise _refusal(others[0], "cannot be combined with `recipe`", "say it in the recipe")
            return
        if self.mode is None:
            raise UsageError("`quantization` needs a `mode`", hint=f"choose from auto, {', '.join(MODES)}")
        for key in given:
            if self.mode not in (*(modes := _MODES_OF_KEY.get(key, MODES)), "auto"):
                wanted = " or ".join(f"`{mode}`" for mode in modes)
                raise _refusal(key, f"does nothing in mode `{self.mode}`", f"use {wanted}, or remove it")
        if self.max_trials < 1:
            raise _refusal("max_trials", f"is {self.max_trials}", "allow at least one trial")
        if self.min_elements is not None and self.min_elements < 0:
            raise _refusal("min_elements", f"is {self.min_elements}", "write a number from 0 up")
        if not any(map(self.fits, MODES if self.mode == "auto" else [self.mode])):
            hint = "`int8` goes with int8 and uint8, and `int16x8` with int16"
            raise _refusal("io", f"does not suit mode `{self.mode}`", hint)

    @property
    def scheme(self) -> Scheme:
        """Under `auto`, the options that every trial starts from."""
        options = {field.name: getattr(self, field.name) for field in dataclasses.fields(ModeOptions)}
        return Scheme("none" if self.mode in (None, "auto") else self.mode, **options)

    @property
    def is_off(self) -> bool:
        return self.mode == "none" and not self.layers

    def fits(self, mode: str) -> bool:
        """Whether the mode can meet `io` and `require_integer`."""
        if self.require_integer and mode not in ACTIVATION_TYPES:
            return False
        return {self.port_types.inputs, self.port_types.outputs} <= _PORT_TYPES.get(mode, {"float32"})

    def _is_given(self, field: dataclasses.Field[object]) -> bool:
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        return bool(getattr(self, field.name) != default)


def calibration_missing() -> UsageError:
    return UsageError(
        "quantizing activations needs calibration samples, and `quantization.calibration` is not set",
        hint="add `calibration: samples.npz` with a hundred or so real inputs; mode `dynamic` needs none",
        code="calibration_missing",
        key="quantization",
    )


def _refusal(key: str, problem: str, hint: str) -> UsageError:
    return UsageError(f"`quantization.{key}` {problem}", hint=hint, key=f"quantization.{key}")
