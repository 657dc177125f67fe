"""Works out the interface of a flatbuffer that came without one."""

from __future__ import annotations

from modelbuild_formats import Interface, Tensor
from modelbuild_formats.toolkit import with_landmarks
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import Origin
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.resources import variables
from modelbuild_tflite.source.dataflow import flows

_RANDOM_OPS = {"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"}


def describe_source(model: Model) -> Interface:
    signatures = flatbuffer.describe(model).signatures
    random = sorted(_RANDOM_OPS & flatbuffer.op_counts(model).keys())
    interface = Interface(
        signatures,
        state=_state(model),
        quantization=quantization_mode(model),
        unchecked=f"its results are random ({', '.join(random)})" if random else None,
    )
    return with_landmarks(interface, flows(model, signatures)).with_details(Origin(imported=True))


def quantization_mode(model: Model) -> str | None:
    """The mode of `quantization` that makes models like this one."""
    activations, weights, dequantized = set(), set(), set()
    for subgraph, op in flatbuffer.operators(model):
        dequantizes = flatbuffer.op_name(model, op) == "DEQUANTIZE"
        for tensor in (subgraph.tensors[index] for index in op.inputs if index >= 0):
            dtype = flatbuffer.dtype_name(tensor)
            if not flatbuffer.is_constant(model, tensor):
                activations |= {dtype} if flatbuffer.is_quantized(tensor) else set()
            elif dequantizes:
                dequantized.add(dtype)
            elif flatbuffer.is_quantized(tensor):
                weights.add(dtype)
    modes = {
        "int16x8": "int16" in activations,
        "int8": bool(activations & {"int8", "uint8"}),
        "weight_int4": "int4" in weights | dequantized,
        "dynamic": bool(weights & {"int8", "uint8"}),
        "weight_int8": bool(dequantized & {"int8", "uint8"}),
        "float16": "float16" in dequantized,
    }
    return next((mode for mode, found in modes.items() if found), None)


def _state(model: Model) -> tuple[Tensor, ...]:
    """Resource variables, and the tensors in which fused RNN ops keep their state."""
    named = [(variable.name, variable.value) for variable in variables(model) if variable.value]
    for subgraph in model.subgraphs:
        named += [(flatbuffer.node_name(tensor), tensor) for tensor in subgraph.tensors if tensor.isVariable]
    return tuple(
        Tensor(name, flatbuffer.dtype_name(tensor), tuple(flatbuffer.indices(tensor.shape)))
        for name, tensor in named
    )
