"""Quantizes to int8 with the stock converter's quantizer, steering it clear of its faults."""

from __future__ import annotations

import copy
import itertools
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from modelbuild_quant.lite import editing, native
from modelbuild_quant.lite.editing import compact
from modelbuild_quant.lite.float_model import TWIN_SUFFIX, layer_key
from modelbuild_quant.lite.hidden_ops import HiddenOps
from modelbuild_quant.lite.kernels import KEEP_SCALE
from modelbuild_quant.lite.ranges import Ranges
from modelbuild_quant.lite.runnable import CONTROL_FLOW, is_custom
from modelbuild_tflite.toolkit import Model, flatbuffer, schema

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_READER = "read unused"
_TAG = re.compile(r"(\d+)\|")


class QuantizerFailed(Exception):
    """The stock quantizer refused the model, for the reason given."""


def quantize(
    model: Model, ranges: Ranges, kept_float: Collection[str], per_channel: bool, per_channel_dense: bool
) -> Model:
    """A copy that computes in integers, but for its inputs, its outputs and the layers of these keys."""
    model, hidden = flatbuffer.clone(model), HiddenOps()
    for subgraph in model.subgraphs:
        subgraph.operators = [
            hidden.hide(model, subgraph, op) if layer_key(subgraph, op) in kept_float else op
            for op in subgraph.operators
        ]
    compact(model)
    _attach_ranges(model, ranges)
    for subgraph in model.subgraphs:
        _prevent_clipping(model, subgraph)
        _read_unused_results(model, subgraph)
    names = _tag_tensors(model)
    # An entry such as `keep_stablehlo_constant` would have it leave the weights alone.
    bare = copy.copy(model)
    bare.metadata = []
    try:
        content = native.quantize_int8(flatbuffer.to_bytes(bare), per_channel, per_channel_dense)
    except Exception as error:
        raise QuantizerFailed(_TAG.sub(lambda tag: names[int(tag[1])], str(error)).strip()) from error
    quantized = flatbuffer.parse(content)
    for subgraph in quantized.subgraphs:
        subgraph.operators = [op for op in subgraph.operators if flatbuffer.op_name(quantized, op) != _READER]
        editing.drop_unread_floats(quantized, subgraph)
    _restore_names(quantized, names)
    hidden.restore(quantized)
    _restore_metadata(quantized, model)
    return quantized


def _attach_ranges(model: Model, ranges: Ranges) -> None:
    """A tensor that only float ops touch gets none, or the quantizer might round it for nothing."""
    for subgraph, op in flatbuffer.operators(model):
        if is_custom(model, op) or flatbuffer.op_name(model, op) in CONTROL_FLOW:
            continue
        for tensor in flatbuffer.tensors_at(
            subgraph, op.inputs + op.outputs + flatbuffer.indices(op.intermediates)
        ):
            bounds = ranges.get(flatbuffer.tensor_name(tensor))
            if bounds and editing.is_float(tensor) and not flatbuffer.is_constant(model, tensor):
                tensor.quantization = schema.QuantizationParametersT(min=[bounds[0]], max=[bounds[1]])


def _prevent_clipping(model: Model, subgraph: Any) -> None:
    """Widen results to cover the operands that other ops need too.

    The quantizer hands the range of `maximum(x, 0.5)` or `concat(x[0], y)` back to `x`, and so clips it.
    """
    ops = [(flatbuffer.op_name(model, op), op) for op in subgraph.operators]
    readers = Counter(
        [*subgraph.outputs, *(i for name, op in ops if name != "SHAPE" for i in set(op.inputs))]
    )
    shared = {index for index, count in readers.items() if count > 1}
    for op in (op for name, op in ops if name in KEEP_SCALE):
        if needed := _attached(subgraph, [i for i in op.inputs if i in shared or len(op.outputs) > 1]):
            shared.update(op.outputs)
            for result in _attached(subgraph, op.outputs):
                result.min = min(each.min for each in (result, *needed))
                result.max = max(each.max for each in (result, *needed))


def _read_unused_results(model: Model, subgraph: Any) -> None:
    """The quantizer leaves a SPLIT float if nothing reads one of its parts, so a custom op does for now."""
    read = {index for op in subgraph.operators for index in op.inputs}.union(subgraph.outputs)
    results = (index for op in subgraph.operators for index in op.outputs if index not in read)
    if unused := [index for index in results if subgraph.tensors[index].quantization]:
        custom = schema.BuiltinOperator.CUSTOM
        model.operatorCodes.append(schema.OperatorCodeT(custom, _READER.encode(), builtinCode=custom))
        subgraph.operators.append(schema.OperatorT(len(model.operatorCodes) - 1, unused, []))


def _attached(subgraph: Any, indices: list[int]) -> list[Any]:
    return [tensor.quantization for tensor in flatbuffer.tensors_at(subgraph, indices) if tensor.quantization]


def _tag_tensors(model: Model) -> list[str]:
    """Number the tensors in a way that survives the quantizer's suffixes. Returns the old names."""
    tensors = [tensor for subgraph in model.subgraphs for tensor in subgraph.tensors]
    names = list(map(flatbuffer.tensor_name, tensors))
    for number, tensor in enumerate(tensors):
        tensor.name = b"%d|" % number
    return names


def _restore_names(model: Model, names: list[str]) -> None:
    """Ports, results and constants take their old names, in that order of priority."""
    taken: set[str] = set()
    numbers = itertools.count()
    for subgraph in model.subgraphs:
        results = [
            op.outputs for op in subgraph.operators if flatbuffer.op_name(model, op) not in _CONVERSIONS
        ]
        constants = [i for i, tensor in enumerate(subgraph.tensors) if flatbuffer.is_constant(model, tensor)]
        named = dict.fromkeys(itertools.chain(subgraph.inputs, subgraph.outputs, *results, constants), True)
        for index in dict.fromkeys([*named, *range(len(subgraph.tensors))]):
            tensor = subgraph.tensors[index]
            tag = _TAG.match(flatbuffer.tensor_name(tensor))
            choices = [names[int(tag[1])], names[int(tag[1])] + TWIN_SUFFIX] if tag and index in named else []
            name = next((name for name in choices if name not in taken), None) or f"quantized{next(numbers)}"
            taken.add(name)
            tensor.name = name.encode()


def _restore_metadata(quantized: Model, original: Model) -> None:
    """The quantizer writes a file anew, with its own metadata."""
    quantized.description, quantized.metadata = original.description, []
    for name, value in flatbuffer.metadata(original).items():
        flatbuffer.set_metadata(quantized, name, value)
