"""One quantized form of the float model: the steps of each mode, in order."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from modelbuild import Context
from modelbuild_formats import Interface
from modelbuild_quant.lite.aliases import restore_aliases
from modelbuild_quant.lite.coverage import measure_coverage
from modelbuild_quant.lite.editing import compact
from modelbuild_quant.lite.float_model import FloatModel
from modelbuild_quant.lite.integers import quantize_activations, runtime_notes
from modelbuild_quant.lite.losses import layer_losses
from modelbuild_quant.lite.ports import set_port_types
from modelbuild_quant.lite.ranges import Calibration
from modelbuild_quant.lite.weights import WeightRewriter
from modelbuild_quant.outcome import report
from modelbuild_quant.patterns import chosen_modes
from modelbuild_quant.scheme import ACTIVATION_TYPES, Runtime, Scheme
from modelbuild_tflite.toolkit import Model, flatbuffer, write_model

#: How an integer mode stores the weights of the layers that it could not quantize.
_FALLBACK_MODES = {"int8": "dynamic", "int16x8": "weight_int8"}


@dataclass(frozen=True)
class Variant:
    source: FloatModel
    mode: str
    model: Model
    #: Set if activations were quantized.
    calibration: Calibration | None = None
    weight_errors: Mapping[str, float] = field(default_factory=dict)
    #: Why layers stayed float, by layer key, where that is known.
    reasons: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def content(self) -> bytes:
        return flatbuffer.to_bytes(self.model)

    @cached_property
    def interface(self) -> Interface:
        described = flatbuffer.describe(self.model, self.source.interface)
        return dataclasses.replace(described, quantization=None if self.mode == "none" else self.mode)

    @cached_property
    def losses(self) -> dict[str, float]:
        """Each quantized layer's own relative error, by its name, in the model's order."""
        errors = dict(self.weight_errors)
        if self.calibration:
            errors = layer_losses(self.source, self.model, self.calibration.calls) | errors
        return {layer.name: errors[key] for key, layer in self.source.layers.items() if key in errors}

    def write(self, context: Context, **more: object) -> None:
        """Make the stage's output a `tflite.model`, and report on it and on `more`."""
        write_model(self.model, context, self.interface)
        coverage = measure_coverage(
            self.source, self.model, self.reasons, integer=self.calibration is not None
        )
        report(context, self.mode, coverage, self.losses, float_bytes=self.source.size, **more)
        for note in self.notes:
            context.warn(note)
        unasked = tuple(layer for layer in coverage.float_layers if layer.reason != "chosen")
        if self.mode in ACTIVATION_TYPES and unasked:
            ops = dataclasses.replace(coverage, float_layers=unasked).float_ops()
            context.warn(f"these ops still compute in float32 (the report says why): {ops}")


@dataclass(frozen=True)
class VariantMaker:
    """Makes variants of one float model."""

    source: FloatModel
    runtime: Runtime
    calibration: Calibration | None

    @classmethod
    def for_stage(cls, context: Context, runtime: Runtime) -> VariantMaker:
        calibration = Calibration.read(context.inputs["ranges"]) if "ranges" in context.inputs else None
        return cls(FloatModel(context.input), runtime, calibration)

    def quantize(self, scheme: Scheme) -> Variant:
        source, runtime = self.source, self.runtime
        by_name = chosen_modes(scheme, list(source.layers.values()))
        chosen = {key: by_name[layer.name] for key, layer in source.layers.items() if layer.name in by_name}
        calibration = self.calibration if scheme.mode in ACTIVATION_TYPES else None
        if calibration:
            model, reasons = quantize_activations(source, scheme, runtime, calibration, chosen)
            default = "none" if runtime.micro else _FALLBACK_MODES[scheme.mode]
        else:
            model, reasons, default = (
                flatbuffer.clone(source.model),
                dict.fromkeys(chosen, "chosen"),
                scheme.mode,
            )

        rewriter = WeightRewriter(model, scheme, runtime)
        rewriter.rewrite(lambda key: chosen.get(key, default))
        if calibration:
            set_port_types(model, scheme, calibration.ranges)
            rewriter.notes.update(runtime_notes(model, scheme, runtime))
        if scheme.mode == "float16":
            flatbuffer.set_metadata(model, "reduced_precision_support", _reduced_precision(scheme))
        compact(model)
        flatbuffer.packed_files(model).update(flatbuffer.packed_files(source.model))
        restore_aliases(model, source.aliases, source.interface)
        notes, reasons = tuple(sorted(rewriter.notes)), rewriter.reasons | reasons
        return Variant(source, scheme.label, model, calibration, rewriter.errors, reasons, notes)


def _reduced_precision(scheme: Scheme) -> bytes:
    """What delegates read to know that they may compute in half precision."""
    types = "fp16bf16" if scheme.allow_bfloat16 else "fp16"
    return f"{types}acc{scheme.accumulation.replace('float', 'fp')}".encode()
