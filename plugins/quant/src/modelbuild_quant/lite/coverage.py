"""How much of a model was quantized, judged from the result itself."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from modelbuild_quant.lite import editing
from modelbuild_quant.lite.float_model import FloatModel, op_key
from modelbuild_quant.lite.runnable import CONTROL_FLOW
from modelbuild_quant.outcome import TOO_SMALL, Coverage, FloatLayer
from modelbuild_tflite.toolkit import Model, flatbuffer

_NOT_LAYERS = ("QUANTIZE", "DEQUANTIZE", "SHAPE", *CONTROL_FLOW)


def measure_coverage(
    source: FloatModel, draft: Model, model: Model, reasons: Mapping[str, str], integer: bool
) -> Coverage:
    """With `integer`, a layer is quantized if it computes in integers; else if its weights are narrow."""
    layers = {
        (op_key(subgraph, op), flatbuffer.op_name(draft, op)) for subgraph, op in flatbuffer.operators(draft)
    }
    weights: Counter[str] = Counter()
    quantized_ops, ops, float_layers = 0, 0, []
    for subgraph in model.subgraphs:
        expanded = _expanded_constants(model, subgraph)
        used: dict[int, Any] = {}
        for op in subgraph.operators:
            name, key = flatbuffer.op_name(model, op), op_key(subgraph, op)
            indices = [expanded.get(index, index) for index in op.inputs + op.outputs if index >= 0]
            real = {index: subgraph.tensors[index] for index in indices if _is_real(subgraph.tensors[index])}
            constants = {
                index: tensor for index, tensor in real.items() if flatbuffer.is_constant(model, tensor)
            }
            if name in CONTROL_FLOW:
                used |= constants
            # Where a layer became several ops, the one of its own type stands for it.
            if name in _NOT_LAYERS or not real or key not in source.layers or (key, name) not in layers:
                continue
            used |= constants
            ops += 1
            narrow = [not editing.is_float(tensor) for tensor in (real if integer else constants).values()]
            if all(narrow) if integer else any(narrow):
                quantized_ops += 1
            elif integer or any(len(flatbuffer.indices(tensor.shape)) > 1 for tensor in constants.values()):
                default = "no integer kernel" if integer else TOO_SMALL
                float_layers.append(FloatLayer(source.layers[key].name, name, reasons.get(key, default)))
        for tensor in used.values():
            weights[flatbuffer.dtype_name(tensor)] += math.prod(flatbuffer.indices(tensor.shape))
    return Coverage(dict(sorted(weights.items())), quantized_ops, ops, tuple(float_layers))


def _is_real(tensor: Any) -> bool:
    return flatbuffer.dtype_name(tensor) in ("float32", "float16") or flatbuffer.is_quantized(tensor)


def _expanded_constants(model: Model, subgraph: Any) -> dict[int, int]:
    return {
        op.outputs[0]: op.inputs[0]
        for op in subgraph.operators
        if flatbuffer.op_name(model, op) == "DEQUANTIZE"
        and flatbuffer.is_constant(model, subgraph.tensors[op.inputs[0]])
    }
