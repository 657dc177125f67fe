"""Small facts and edits that every quantizer needs, beyond those of the toolkit."""

from __future__ import annotations

from typing import Any

import numpy as np

from modelbuild_tflite.toolkit import Model, flatbuffer, schema


def is_float(tensor: Any) -> bool:
    return bool(tensor.type == schema.TensorType.FLOAT32)


def stored_bytes(model: Model, tensor: Any) -> int:
    data = model.buffers[tensor.buffer].data
    return 0 if data is None else len(data)


def drop_unread_floats(model: Model, subgraph: Any) -> None:
    """Remove each DEQUANTIZE whose result nothing reads."""
    ops = subgraph.operators
    read = {index for op in ops for index in op.inputs}.union(subgraph.outputs)
    ops[:] = [op for op in ops if flatbuffer.op_name(model, op) != "DEQUANTIZE" or op.outputs[0] in read]


def affine(scales: Any, zero_point: int = 0, axis: int = 0) -> Any:
    """Quantization parameters: real = scale * (stored - zero_point)."""
    scales = np.asarray(scales, np.float32).reshape(-1)
    zero_points = np.full(len(scales), zero_point, np.int64)
    return schema.QuantizationParametersT(scale=scales, zeroPoint=zero_points, quantizedDimension=axis)


def compact(model: Model) -> None:
    """Drop calibrated ranges and all that is unused, so that a model's size is the size that ships."""
    for tensor in (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors):
        parameters = tensor.quantization
        if parameters is not None and parameters.scale is None and parameters.details is None:
            tensor.quantization = None
        elif parameters is not None:
            parameters.min = parameters.max = None
    flatbuffer.compact(model)
