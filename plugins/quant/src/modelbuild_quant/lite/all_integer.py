"""`require_integer`: refuses a model in which an op computes in float."""

from __future__ import annotations

from collections import defaultdict

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_quant.lite import editing
from modelbuild_quant.lite.float_model import layer_key
from modelbuild_quant.lite.runnable import CONTROL_FLOW
from modelbuild_quant.lite.variant import Variant
from modelbuild_tflite.toolkit import flatbuffer

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "SHAPE")


def require_integer(variant: Variant) -> None:
    model, layers = variant.model, variant.source.layers
    by_reason = defaultdict(list)
    for subgraph, op in flatbuffer.operators(model):
        name, key = flatbuffer.op_name(model, op), layer_key(subgraph, op)
        floats = {
            index
            for index in op.inputs + op.outputs
            if index >= 0 and editing.is_float(subgraph.tensors[index])
        }
        if not floats or name in _CONVERSIONS or (name == "CAST" and floats <= set(subgraph.inputs)):
            continue
        default = "it carries its state in float" if name in CONTROL_FLOW else "it has no integer kernel"
        reason = variant.reasons.get(key, default)
        place = f" at `{layers[key].name}`" if key in layers else ""
        by_reason["`skip` or `layers` names it" if reason == "chosen" else reason].append(name + place)
    if by_reason:
        faults = (f"{listed(ops, 3, form='{}')} ({reason})" for reason, ops in by_reason.items())
        raise BuildError(
            f"`require_integer` is set, but these ops must compute in float: {listed(faults, 4, form='{}')}",
            hint="do that work outside the model, or remove `require_integer` to keep it in float",
            code="not_integer",
            key="quantization.require_integer",
        )
