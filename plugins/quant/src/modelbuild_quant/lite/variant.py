"""One quantized form of the float model, and the draft that it was made from."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from modelbuild import Context
from modelbuild_formats import Interface
from modelbuild_quant.lite.coverage import measure_coverage
from modelbuild_quant.lite.editing import compact
from modelbuild_quant.lite.float_model import FloatModel
from modelbuild_quant.lite.losses import layer_losses
from modelbuild_quant.lite.ranges import Calibration, Ranges
from modelbuild_quant.outcome import Step, report
from modelbuild_quant.scheme import ACTIVATION_TYPES, Scheme
from modelbuild_tflite import TfliteDetails
from modelbuild_tflite.toolkit import Model, flatbuffer, write_model


@dataclass(frozen=True)
class Draft:
    """A float model that computes what the source does, and all that was decided about rounding it."""

    model: Model
    ranges: Ranges
    #: By layer key: why a layer is kept out of the mode's integer type.
    spared: Mapping[str, str] = field(default_factory=dict)
    #: Those of them that compute in int16, and not in float.
    wide: frozenset[str] = frozenset()
    #: By layer key: the layers whose weights get another mode.
    modes: Mapping[str, str] = field(default_factory=dict)

    def sparing(self, reasons: Mapping[str, str], in_int16: bool) -> Draft:
        wide = self.wide.union(reasons if in_int16 else ())
        return dataclasses.replace(self, spared={**self.spared, **reasons}, wide=wide)


@dataclass(frozen=True)
class Variant:
    source: FloatModel
    scheme: Scheme
    draft: Draft
    model: Model
    #: Set if activations were quantized.
    calibration: Calibration | None = None
    weight_errors: Mapping[str, float] = field(default_factory=dict)
    #: Why layers stayed float, by layer key, where that is known.
    reasons: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    #: Whether its weights or biases were changed after `draft` was quantized.
    is_fitted: bool = False
    #: By layer key: the error that each layer alone causes at the model's outputs, if that was measured.
    effects: Mapping[str, float] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()

    @cached_property
    def interface(self) -> Interface:
        described, label = flatbuffer.describe(self.model, self.source.interface), self.scheme.label
        if self.scheme.require_integer:
            details = dataclasses.replace(described.details_as(TfliteDetails), integer_only=True)
            described = described.with_details(details)
        return dataclasses.replace(described, quantization=None if label == "none" else label)

    @cached_property
    def chosen(self) -> dict[str, str]:
        return self.source.chosen_modes(self.scheme)

    @cached_property
    def own_errors(self) -> dict[str, float]:
        """By layer key: each quantized layer's own relative error."""
        errors = dict(self.weight_errors)
        if self.calibration:
            errors = layer_losses(self.draft.model, self.model, self.calibration.calls) | errors
        return errors

    def fitted(self, model: Model) -> Variant:
        compact(model)
        return dataclasses.replace(self, model=model, is_fitted=True)

    def write(self, context: Context, **more: object) -> None:
        """Make the stage's output a `tflite.model`, and report on it and on `more`."""
        write_model(self.model, context, self.interface)
        coverage = measure_coverage(
            self.source, self.draft.model, self.model, self.reasons, self.calibration is not None
        )
        layers = self.source.layers
        losses = {layer.name: self.own_errors[key] for key, layer in layers.items() if key in self.own_errors}
        effects = {layers[key].name: effect for key, effect in self.effects.items() if key in layers}
        more = {
            "float_bytes": self.source.size,
            "refinements": [step.to_json() for step in self.steps],
            **more,
        }
        report(context, self.scheme.label, coverage, losses, effects, **more)
        for note in self.notes:
            context.warn(note)
        unasked = tuple(layer for layer in coverage.float_layers if layer.reason != "chosen")
        if self.scheme.mode in ACTIVATION_TYPES and unasked:
            ops = dataclasses.replace(coverage, float_layers=unasked).float_ops()
            context.warn(f"these ops still compute in float32 (the report says why): {ops}")
