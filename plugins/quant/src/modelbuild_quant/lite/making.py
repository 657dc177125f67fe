"""Turns a draft into a variant: the steps of each mode, in order."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild import Context
from modelbuild_quant.lite.aliases import restore_aliases
from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.editing import compact
from modelbuild_quant.lite.float_model import FloatModel
from modelbuild_quant.lite.int4_layout import fast_int4_draft
from modelbuild_quant.lite.integers import quantize_activations, runtime_notes
from modelbuild_quant.lite.ports import set_port_types
from modelbuild_quant.lite.ranges import Calibration
from modelbuild_quant.lite.squares import square_by_multiplying
from modelbuild_quant.lite.variant import Draft, Variant
from modelbuild_quant.lite.weights import WeightRewriter
from modelbuild_quant.scheme import ACTIVATION_TYPES, Runtime, Scheme
from modelbuild_tflite.toolkit import flatbuffer

#: How an integer mode stores the weights of the layers that it could not quantize.
_FALLBACK_MODES = {"int8": "dynamic", "int16x8": "weight_int8"}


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

    def plain(self, scheme: Scheme) -> Variant:
        """The variant that refinements start from."""
        if scheme.mode != "int8":
            self.source.refuse_learned(f"mode `{scheme.label}`")
        draft = Draft(self.source.model, self.calibration.ranges if self.calibration else {})
        if scheme.mode == "weight_int4" and scheme.refine:
            draft = fast_int4_draft(self.source, scheme, self.runtime)
        if scheme.require_integer:
            flow, ranges = Dataflow(flatbuffer.clone(draft.model)), dict(draft.ranges)
            for op in flow.ops:
                if scheme.mode == "int16x8" or flow.op_name(op) == "SQUARE":
                    square_by_multiplying(flow, op, ranges)
            draft = Draft(flow.model, ranges)
        return self.make(scheme, draft)

    def make(self, scheme: Scheme, draft: Draft) -> Variant:
        source, runtime = self.source, self.runtime
        chosen = source.chosen_modes(scheme)
        calibration = self.calibration if scheme.mode in ACTIVATION_TYPES else None
        if calibration:
            model, reasons = quantize_activations(source, draft, scheme, runtime, calibration.calls, chosen)
            default = "none" if runtime.micro else _FALLBACK_MODES[scheme.mode]
        else:
            model, default = flatbuffer.clone(draft.model), scheme.mode
            reasons = dict.fromkeys(chosen, "chosen")

        # Rounding the inputs of a spared layer at each call would undo the sparing.
        modes = {
            **dict.fromkeys(draft.spared, "none" if runtime.micro else "weight_int8"),
            **draft.modes,
            **chosen,
        }
        rewriter = WeightRewriter(model, scheme, runtime)
        rewriter.rewrite(lambda key: modes.get(key, default))
        if calibration:
            rewriter.notes.update(set_port_types(model, scheme, draft.ranges))
            rewriter.notes.update(runtime_notes(model, scheme, runtime))
        if scheme.mode == "float16":
            flatbuffer.set_metadata(model, "reduced_precision_support", _reduced_precision(scheme))
        compact(model)
        flatbuffer.packed_files(model).update(flatbuffer.packed_files(source.model))
        restore_aliases(model, source.aliases, source.interface)
        notes, reasons = tuple(sorted(rewriter.notes)), rewriter.reasons | reasons
        return Variant(source, scheme, draft, model, calibration, rewriter.errors, reasons, notes)


def _reduced_precision(scheme: Scheme) -> bytes:
    """What delegates read to know that they may compute in half precision."""
    types = "fp16bf16" if scheme.allow_bfloat16 else "fp16"
    return f"{types}acc{scheme.accumulation.replace('float', 'fp')}".encode()
