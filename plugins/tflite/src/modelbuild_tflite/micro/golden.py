"""One call's inputs and outputs, with which firmware can test itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import CannotRun, Interface, Signature, Tensor, listed, read_calls
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.litert import LiteRtInterpreter
from modelbuild_tflite.micro.interpreter import MicroInterpreter, is_installed
from modelbuild_tflite.micro.support import app_kernels
from modelbuild_tflite.names import MODEL_FILE
from modelbuild_tflite.running import Tensors, stored

#: Optimized kernels and NPUs round differently, by about this many steps of an 8-bit result.
_STEPS = 2
#: The same for float kernels, as a share of the output's largest magnitude.
_FLOAT_SHARE = 1e-3


@dataclass(frozen=True)
class Golden:
    """Values in the ports' own types and order."""

    inputs: Sequence[NDArray[Any]]
    outputs: Sequence[NDArray[Any]]
    #: How far each output's values may be off.
    tolerances: Sequence[float]


def make_golden(folder: Path, samples: Path | None) -> Golden:
    """The first call after loading, on the first of `samples` or on seeded values. May raise `CannotRun`."""
    path, interface = folder / MODEL_FILE, Interface.read(folder)
    model, signature = flatbuffer.load(path), interface.signature()
    if own_ops := app_kernels(model):
        raise CannotRun(f"only the board has kernels for {listed(own_ops)}")
    real = (samples and _first_sample(samples, signature)) or _seeded(signature)
    inputs = {port.name: stored(real[port.name], port) for port in signature.inputs}
    interpreter = (
        MicroInterpreter(path.read_bytes(), interface) if is_installed() else LiteRtInterpreter(path)
    )
    try:
        results = interpreter.call(signature.name, inputs)
    except (BuildError, RuntimeError, ValueError) as error:
        raise CannotRun("the model fails on made-up inputs") from error
    outputs = [results[port.name] for port in signature.outputs]
    if not all(values.size and np.isfinite(values).all() for values in (*inputs.values(), *outputs)):
        raise CannotRun("an input or an output is empty, or not finite")
    places = zip(model.subgraphs[0].outputs, outputs, strict=True)
    return Golden(list(inputs.values()), outputs, [_tolerance(model, *place) for place in places])


def _shape(port: Tensor) -> list[int]:
    return [1 if size is None else size for size in port.shape or ()]


def _first_sample(samples: Path, signature: Signature) -> Tensors | None:
    call = next((call for call in read_calls(samples) if call.signature == signature.name), None)
    rows = {}
    for port in signature.inputs:
        values, shape = call and call.tensors.get(port.name), _shape(port)
        # A pass may have changed the ports since the samples were made.
        if (
            not isinstance(values, np.ndarray)
            or list(values.shape[1:]) != shape[1:]
            or values.size < math.prod(shape)
        ):
            return None
        rows[port.name] = values.ravel()[: math.prod(shape)].reshape(shape)
    return rows


def _seeded(signature: Signature) -> Tensors:
    generator = np.random.default_rng(0)
    inputs: dict[str, NDArray[Any]] = {}
    for port in signature.inputs:
        if port.scale is not None:
            limits = np.iinfo(port.dtype)
            inputs[port.name] = generator.integers(limits.min, limits.max, _shape(port), endpoint=True)
        else:
            # Ones for integers without bounds, since zeros can end in a division by zero.
            bounds = port.bounds or (0 if port.dtype in ("bool", "float32") else 1, 1)
            low, high = np.clip(bounds, -(2**15), 2**15)
            values = generator.uniform(low, high, _shape(port))
            inputs[port.name] = values if "float" in port.dtype else np.asarray(values.round())
    return inputs


def _tolerance(model: Model, index: int, values: NDArray[Any]) -> float:
    subgraph = model.subgraphs[0]
    makers = (op for op in subgraph.operators if index in op.outputs)
    rounded = next((op.inputs[0] for op in makers if flatbuffer.op_name(model, op) == "DEQUANTIZE"), index)
    if flatbuffer.is_quantized(tensor := subgraph.tensors[rounded]):
        steps = _STEPS * (256 if flatbuffer.dtype_name(tensor) == "int16" else 1)
        return steps * (1 if rounded == index else float(tensor.quantization.scale[0]))
    return _FLOAT_SHARE * float(np.abs(values).max()) if values.dtype.kind == "f" else 0
