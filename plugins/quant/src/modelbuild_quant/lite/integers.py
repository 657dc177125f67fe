"""Which layers `int8` and `int16x8` quantize, and why the others stay float."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from modelbuild import BuildError
from modelbuild_formats import Call
from modelbuild_quant.lite import editing, int8, int16x8
from modelbuild_quant.lite.float_model import FloatModel, layer_key
from modelbuild_quant.lite.kernels import CHOOSE, NOT_ON_MICRO
from modelbuild_quant.lite.ranges import Ranges, range_of, with_lstm_intermediates
from modelbuild_quant.lite.runnable import CONTROL_FLOW, is_custom, runnable_part
from modelbuild_quant.lite.softplus import steep_softplus
from modelbuild_quant.lite.token_ids import token_ids
from modelbuild_quant.lite.variant import Draft
from modelbuild_quant.scheme import Runtime, Scheme
from modelbuild_tflite import Release
from modelbuild_tflite.toolkit import Model, flatbuffer, run_calls, schema

#: A value this large is a mask standing for infinity. A scale that covered it would erase the rest.
_MASK_MAGNITUDE = 1e8
#: Older kernels take a dense layer's first scale for all its channels, with no new op version to say so.
_PER_CHANNEL_DENSE_RELEASE = Release(2, 11)
_STEPS = {"int8": 255, "int16x8": 32767}
_FAILED_OP = re.compile(r"Node number \d+ \((\w+)\) failed")


def quantize_activations(
    source: FloatModel,
    draft: Draft,
    scheme: Scheme,
    runtime: Runtime,
    calls: Sequence[Call],
    chosen: Mapping[str, str],
) -> tuple[Model, dict[str, str]]:
    """The model, with float inputs and outputs, and why layers were kept float, by layer key.

    `chosen` are the layers that the user keeps float. A type of op whose integer kernel turns out to be
    too new, or to fail, is kept float in another attempt.
    """
    model, quantize = draft.model, int16x8.quantize
    if scheme.mode == "int8":
        model, quantize = with_lstm_intermediates(model), int8.quantize
    per_channel_dense = scheme.per_channel and runtime.has(_PER_CHANNEL_DENSE_RELEASE)
    per_channel_dense &= source.learned is None or source.learned.per_channel_dense
    unfit = dict.fromkeys(
        NOT_ON_MICRO[scheme.mode] if runtime.micro else (), f"TFLite Micro has no {scheme.mode} kernel for it"
    )
    no_range = (
        "calibration found no finite range" if calls else "training learned no range; give `calibration`"
    )
    while True:
        unfit_layers = _reasons_to_stay_float(model, scheme.mode, draft.ranges, chosen, unfit, no_range)
        reasons = {**draft.spared, **unfit_layers}
        try:
            quantized = quantize(model, draft.ranges, reasons, scheme.per_channel, per_channel_dense)
        except int8.QuantizerFailed as error:
            # It does not tell us where, but these are the ops whose scales it is known not to reconcile.
            suspects = CHOOSE.intersection(layer.op for layer in source.layers.values()) - unfit.keys()
            if not suspects:
                raise _cannot_quantize(f"the int8 quantizer failed: {str(error) or 'see the log'}") from error
            unfit |= dict.fromkeys(suspects, "the quantizer fails on it in this model")
            continue
        if wide := draft.wide - unfit_layers.keys():
            int16x8.widen(quantized, draft.ranges, wide)
        flatbuffer.drop_unused_opcodes(quantized)
        faults = _too_new(quantized, runtime) or _failures(quantized, source, calls)
        if not faults.keys() - unfit.keys():
            return quantized, reasons
        unfit |= faults


def runtime_notes(model: Model, scheme: Scheme, runtime: Runtime) -> list[str]:
    """What the runtime's age changed in an integer model, besides the ops that it kept float."""
    has_dense = "FULLY_CONNECTED" in map(flatbuffer.opcode_name, model.operatorCodes)
    if not (has_dense and scheme.per_channel) or runtime.has(_PER_CHANNEL_DENSE_RELEASE):
        return []
    needed = _PER_CHANNEL_DENSE_RELEASE
    return [f"FULLY_CONNECTED got one scale for each weight tensor, as more need runtime {needed}"]


def _reasons_to_stay_float(
    model: Model,
    mode: str,
    ranges: Ranges,
    chosen: Mapping[str, str],
    unfit: Mapping[str, str],
    no_range: str,
) -> dict[str, str]:
    reasons, steep = {}, set(steep_softplus(model, ranges, _STEPS[mode]))
    ids = {id(subgraph): token_ids(model, subgraph) for subgraph in model.subgraphs}
    for subgraph, op in flatbuffer.operators(model):
        name, key = flatbuffer.op_name(model, op), layer_key(subgraph, op)
        tensors = flatbuffer.tensors_at(subgraph, op.inputs + op.outputs)
        if name in CONTROL_FLOW or any(tensor.type == schema.TensorType.RESOURCE for tensor in tensors):
            continue  # These stay float anyway, and the stock quantizer has to see what they refer to.
        if key in chosen:
            reasons[key] = "chosen"
        elif name != "SHAPE" and not ids[id(subgraph)].isdisjoint(op.inputs):
            reasons[key] = "it reads whole numbers, such as token ids, which a scale would change"
        elif is_custom(model, op):
            reasons[key] = "a Flex or custom op"
        elif mode == "int16x8" and not int16x8.has_kernel(model, subgraph, op):
            reasons[key] = "no int16 kernel"
        elif key in steep:
            reasons[key] = "part of a softplus whose exponential is too steep for one scale"
        elif reason := unfit.get(name) or _range_fault(model, subgraph, op, ranges, no_range):
            reasons[key] = reason
    return reasons


def _range_fault(model: Model, subgraph: Any, op: Any, ranges: Ranges, no_range: str) -> str | None:
    indices = op.inputs + op.outputs + flatbuffer.indices(op.intermediates)[-1:]
    for tensor in filter(editing.is_float, flatbuffer.tensors_at(subgraph, indices)):
        if (bounds := range_of(model, tensor, ranges)) is None:
            return no_range
        if not np.abs(bounds).max() < _MASK_MAGNITUDE:
            return "values too large for one scale"
    return None


def _too_new(model: Model, runtime: Runtime) -> dict[str, str]:
    return {
        name: f"its integer kernel is newer than runtime {runtime.oldest}"
        for opcode in model.operatorCodes
        if not runtime.loads(name := flatbuffer.opcode_name(opcode), opcode.version)
    }


def _failures(model: Model, source: FloatModel, calls: Sequence[Call]) -> dict[str, str]:
    runnable = runnable_part(model)
    one_each = {call.signature: call for call in calls}.values()
    try:
        list(run_calls(flatbuffer.to_bytes(runnable), flatbuffer.describe(runnable), one_each))
    except (RuntimeError, ValueError) as error:
        failed = _FAILED_OP.search(str(error))
        if not failed or failed[1] not in {layer.op for layer in source.layers.values()}:
            raise _cannot_quantize(f"LiteRT cannot run the quantized model: {str(error).strip()}") from error
        return {failed[1]: "its integer kernel fails on this model"}
    return {}


def _cannot_quantize(message: str) -> BuildError:
    return BuildError(
        message,
        hint="keep the layer at fault float with `quantization.skip`, or use `dynamic`",
        code="quantization_failed",
        key="quantization",
    )
