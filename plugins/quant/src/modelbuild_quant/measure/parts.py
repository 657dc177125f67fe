"""Runs a part of a model: the ops between some of its tensors and others."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from modelbuild_formats import Call
from modelbuild_quant.lite.dataflow import Array, Dataflow
from modelbuild_quant.lite.runnable import CONTROL_FLOW
from modelbuild_tflite.toolkit import Model, flatbuffer, schema

T = TypeVar("T")


class Part:
    """Tensors go by their indices in the whole model. It starts from a blank state."""

    def __init__(self, flow: Dataflow, given: Collection[int], wanted: Iterable[int]) -> None:
        self._wanted = list(dict.fromkeys(wanted))
        self.ops = flow.ops_for(self._wanted, given)
        # Else a variable would be read as whatever is in its memory.
        if any(flow.op_name(op) in ("HASHTABLE", "VAR_HANDLE") for op in self.ops):
            self.ops = [*(op for op in flow.ops if flow.op_name(op) == "CALL_ONCE"), *self.ops]
        read = {index for op in self.ops for index in op.inputs}
        self._given = [index for index in given if index in read]
        self._computed = [index for index in self._wanted if index not in given]
        self._strings = {
            index for index in self._computed if flatbuffer.dtype_name(flow.tensor(index)) == "string"
        }
        self._shapes: list[tuple[int, ...]] | None = None
        if self._computed:
            model, self._places = _cut(flow, self.ops, self._given, self._computed)
            self._interpreter = Interpreter(model_content=flatbuffer.to_bytes(model))

    def __call__(self, values: Mapping[int, Array]) -> dict[int, Array]:
        return self.map(values, lambda index, result: result if index in values else result.copy())

    def map(self, values: Mapping[int, Array], function: Callable[[int, Array], T]) -> dict[int, T]:
        """Apply a function to each wanted tensor in place, which is faster. It must not keep the array."""
        results = {index: function(index, values[index]) for index in self._wanted if index in values}
        if not self._computed:
            return results
        interpreter, places = self._interpreter, self._places
        if (shapes := [values[index].shape for index in self._given]) != self._shapes:
            for index in self._given:
                interpreter.resize_tensor_input(places[index], values[index].shape)
            interpreter.allocate_tensors()
            self._shapes = shapes
        for index in self._given:
            interpreter.set_tensor(places[index], values[index])
        interpreter.reset_all_variables()
        interpreter.invoke()
        return results | {index: function(index, self._view(index)) for index in self._computed}

    def _view(self, index: int) -> Array:
        place = self._places[index]
        if index in self._strings:
            return np.asarray(self._interpreter.get_tensor(place))
        try:
            return np.asarray(self._interpreter.tensor(place)())
        except ValueError:  # An empty tensor has no memory.
            return np.asarray(self._interpreter.get_tensor(place))


def inputs_of(flow: Dataflow, call: Call) -> dict[int, Array]:
    """A call's tensors by index, as the model stores them."""
    definition = next(each for each in flow.model.signatureDefs if each.subgraphIndex == 0)
    return {
        port.tensorIndex: _stored(call.tensors[port.name.decode()], flow.tensor(port.tensorIndex))
        for port in definition.inputs
    }


def real_values(values: Array, tensor: Any) -> Array:
    if not flatbuffer.is_quantized(tensor):
        return values
    scale, zero_point = tensor.quantization.scale[0], tensor.quantization.zeroPoint[0]
    return np.asarray((values.astype(np.float32) - np.float32(zero_point)) * np.float32(scale))


def _stored(values: Array, tensor: Any) -> Array:
    if not flatbuffer.is_quantized(tensor):
        return values
    limits = np.iinfo(flatbuffer.dtype_name(tensor))
    steps = np.rint(values / tensor.quantization.scale[0]) + tensor.quantization.zeroPoint[0]
    return np.asarray(steps.clip(limits.min, limits.max), limits.dtype)


def _cut(
    flow: Dataflow, ops: list[Any], inputs: list[int], outputs: list[int]
) -> tuple[Model, dict[int, int]]:
    """A model of just these ops, and each tensor's index in it."""
    whole, part = flow.model, schema.SubGraphT(tensors=[], operators=[])
    model = schema.ModelT(whole.version, [], [part], None, [schema.BufferT()], None, [], [])
    places, opcodes = {-1: -1}, dict[int, int]()

    def own_tensor(tensor: Any) -> Any:
        tensor, buffer = copy.copy(tensor), whole.buffers[tensor.buffer]
        tensor.name, tensor.buffer = None, 0
        if buffer.data is not None:
            tensor.buffer = len(model.buffers)
            model.buffers.append(buffer)
        return tensor

    def place(index: int) -> int:
        if index not in places:
            places[index] = len(part.tensors)
            part.tensors.append(tensor := own_tensor(flow.tensor(index)))
            if tensor.quantization and tensor.quantization.details:
                tensor.quantization = copy.deepcopy(tensor.quantization)
                tensor.quantization.details.scales = place(tensor.quantization.details.scales)
        return places[index]

    def own_op(op: Any) -> Any:
        op = copy.copy(op)
        op.opcodeIndex = opcodes.setdefault(op.opcodeIndex, len(opcodes))
        return op

    for op in map(own_op, ops):
        op.inputs, op.outputs = list(map(place, op.inputs)), list(map(place, op.outputs))
        op.intermediates = list(map(place, flatbuffer.indices(op.intermediates))) or None
        part.operators.append(op)
    part.inputs, part.outputs = list(map(place, inputs)), list(map(place, outputs))
    if any(flow.op_name(op) in CONTROL_FLOW for op in ops):
        for body in map(copy.copy, whole.subgraphs[1:]):
            body.tensors, body.operators = (
                list(map(own_tensor, body.tensors)),
                list(map(own_op, body.operators)),
            )
            model.subgraphs.append(body)
    model.operatorCodes = [whole.operatorCodes[index] for index in opcodes]
    return model, places
