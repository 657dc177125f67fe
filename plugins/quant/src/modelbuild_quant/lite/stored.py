"""The weights and bias of a layer that is already quantized, to read and to round anew."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from modelbuild_quant import rounding
from modelbuild_quant.lite import editing
from modelbuild_quant.lite.dataflow import WEIGHTED, Array, Dataflow
from modelbuild_tflite.toolkit import flatbuffer

_BIAS_TYPES = {"float32": "float32", "int8": "int32", "int16": "int64"}


@dataclass(frozen=True)
class StoredLayer:
    flow: Dataflow
    op: Any
    #: The tensor of integer weights.
    tensor: Any

    @classmethod
    def of(cls, flow: Dataflow, op: Any) -> StoredLayer | None:
        """None unless the op has integer weights of its own."""
        if flow.op_name(op) not in WEIGHTED or any(index in flow.makers for index in op.inputs[2:]):
            return None
        maker = flow.makers.get(index := op.inputs[1])
        if maker and flow.op_name(maker) == "DEQUANTIZE" and len(flow.readers[index]) == 1:
            index = maker.inputs[0]
        tensor = flow.tensor(index)
        is_stored = flatbuffer.is_constant(flow.model, tensor) and flatbuffer.is_quantized(tensor)
        return cls(flow, op, tensor) if is_stored and not flow.is_shared(index) else None

    @property
    def bits(self) -> int:
        return 4 if flatbuffer.dtype_name(self.tensor) == "int4" else 8

    @property
    def scales(self) -> Array:
        """One for each weight."""
        parameters, shape = self.tensor.quantization, flatbuffer.indices(self.tensor.shape)
        if blocks := parameters.details:
            return np.repeat(np.asarray(self.flow.constant(blocks.scales), np.float32), blocks.blockSize, 1)
        along = [-1 if axis == parameters.quantizedDimension else 1 for axis in range(len(shape))]
        return np.broadcast_to(np.reshape(parameters.scale, along), shape)

    @property
    def weights(self) -> Array:
        data, scales = np.asarray(self.flow.model.buffers[self.tensor.buffer].data), self.scales
        steps = rounding.unpack_int4(data)[: scales.size] if self.bits == 4 else data.view(np.int8)
        return np.asarray(steps.reshape(scales.shape) * scales)

    def set_steps(self, steps: Array) -> None:
        steps = steps.astype(np.int8)
        data = rounding.pack_int4(steps) if self.bits == 4 else steps
        self.tensor.buffer = flatbuffer.add_buffer(self.flow.model, data)

    def set_scales(self, scales: Array) -> None:
        """One for each output channel, or one for all. An integer bias must then be set again."""
        axis = self.tensor.quantization.quantizedDimension if scales.size > 1 else 0
        self.tensor.quantization = editing.affine(scales, axis=axis)

    def set_bias(self, bias: Array) -> None:
        flow, op = self.flow, self.op
        source = flow.tensor(op.inputs[0])
        dtype, parameters = _BIAS_TYPES[flatbuffer.dtype_name(source)], None
        if dtype != "float32":
            scales = np.asarray(self.tensor.quantization.scale) * np.float64(source.quantization.scale[0])
            # Half of the accumulator is left for the products.
            most = np.iinfo(dtype).max // 2
            bias, parameters = np.rint(bias / scales).clip(-most, most), editing.affine(scales)
        op.inputs[2:] = [flow.add_constant(op, bias.astype(dtype))]
        flow.tensor(op.inputs[2]).quantization = parameters
