"""Stores weights in fewer bits while activations stay float: every mode that needs no calibration.

FULLY_CONNECTED(x, w)  ->  FULLY_CONNECTED(x, DEQUANTIZE(narrow w))   float16, weight_int8, weight_int4
                       ->  FULLY_CONNECTED(x, narrow w)               dynamic, and int4 in blocks
GATHER(table, ids)     ->  DEQUANTIZE(GATHER(narrow table, ids))      all but float16
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_quant import rounding
from modelbuild_quant.lite import editing
from modelbuild_quant.lite.float_model import TWIN_SUFFIX, layer_key
from modelbuild_quant.outcome import BEYOND_FLOAT16
from modelbuild_quant.scheme import Runtime, Scheme
from modelbuild_tflite import Release
from modelbuild_tflite.toolkit import Model, flatbuffer, schema

_LSTM_MATRICES = dict.fromkeys((1, 2, 3, 4, 5, 6, 7, 8, 16), 0)
#: The inputs of each op that are weights, with the axis of their output channels.
_CHANNEL_AXES: dict[str, dict[int, int]] = {
    "BATCH_MATMUL": {1: -1},
    "BIDIRECTIONAL_SEQUENCE_LSTM": dict.fromkeys((*range(1, 9), 16, *range(18, 26), 33), 0),
    "CONV_2D": {1: 0},
    "CONV_3D": {1: 4},
    "CONV_3D_TRANSPOSE": {1: 3},
    "DEPTHWISE_CONV_2D": {1: 3},
    "EMBEDDING_LOOKUP": {1: 0},
    "FULLY_CONNECTED": {1: 0},
    "GATHER": {0: 0},
    "LSTM": _LSTM_MATRICES,
    "RNN": {1: 0, 2: 0},
    "SVDF": {1: 0, 2: 0},
    "TRANSPOSE_CONV": {1: 0},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _LSTM_MATRICES,
    "UNIDIRECTIONAL_SEQUENCE_RNN": {1: 0, 2: 0},
}
#: The versions of the ops that take int8 weights beside float inputs, per channel and per tensor.
_HYBRID_VERSIONS: dict[str, dict[bool, int]] = {
    "CONV_2D": {True: 5, False: 2},
    "DEPTHWISE_CONV_2D": {True: 6},
    "EMBEDDING_LOOKUP": {False: 3},
    "FULLY_CONNECTED": {True: 12, False: 9},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {False: 3},
}
#: Below these sizes, the extra op and scales cost about what is saved. `dynamic` has the stock limit.
_MIN_ELEMENTS = {"float16": 96, "weight_int8": 128, "weight_int4": 128, "dynamic": 1024}
#: From this width, a scale for each row adds under 2% to an int8 table.
_MIN_SCALED_ROW = 256
_BLOCKS_RELEASE = Release(2, 20)
_ACTIVATIONS = {code: name for name, code in vars(schema.ActivationFunctionType).items() if name.isupper()}


def has_int4_kernel(scheme: Scheme, runtime: Runtime) -> bool:
    """Whether a dense layer is to take int4 weights as they are."""
    return scheme.refine and scheme.per_channel and runtime.has(_BLOCKS_RELEASE)


@dataclass
class WeightRewriter:
    """Narrows the float32 weights of a model in place."""

    model: Model
    scheme: Scheme
    runtime: Runtime
    #: The relative rounding error of each layer's weights, by layer key.
    errors: dict[str, float] = field(default_factory=dict)
    #: Where the runtime's age forced another scheme.
    notes: set[str] = field(default_factory=set)
    #: Why a layer's weights could not be narrowed, by layer key.
    reasons: dict[str, str] = field(default_factory=dict)
    _subgraph: Any = None
    _op: Any = None
    #: The tensor that replaces a constant in this subgraph, and its error, so that ops go on sharing it.
    _narrowed: dict[tuple[object, ...], tuple[int, float]] = field(default_factory=dict)
    _expanded: dict[int, int] = field(default_factory=dict)
    _dense_buffers: set[int] = field(default_factory=set)

    def rewrite(self, mode_of: Callable[[str], str]) -> None:
        """Apply to each op the mode that `mode_of` gives for its layer key."""
        self._dense_buffers = {
            subgraph.tensors[op.inputs[1]].buffer
            for subgraph, op in flatbuffer.operators(self.model)
            if flatbuffer.op_name(self.model, op) == "FULLY_CONNECTED"
        }
        for subgraph in self.model.subgraphs:
            self._subgraph, self._narrowed, self._expanded = subgraph, {}, {}
            ops, subgraph.operators = subgraph.operators, []
            for self._op in ops:
                mode = mode_of(layer_key(subgraph, self._op))
                following = [] if mode == "none" else self._rewrite_op(mode)
                subgraph.operators += [self._op, *following]

    def _rewrite_op(self, mode: str) -> list[Any]:
        """Add the ops that must precede this one to the subgraph, and return those that must follow it."""
        name = flatbuffer.op_name(self.model, self._op)
        least = _MIN_ELEMENTS[mode] if self.scheme.min_elements is None else self.scheme.min_elements
        if mode == "float16":
            self._halve(least)
            return []
        axes = self._channel_axes(name)
        if not axes or sum(self._weights(position).size for position in axes) < least:
            return []
        # A depthwise kernel is a small share of a model, and too few weights per channel for four bits.
        bits = 4 if mode == "weight_int4" and name != "DEPTHWISE_CONV_2D" else 8
        if bits == 4 and not self._allows("DEQUANTIZE", 6, "int4 weights became int8"):
            bits = 8
        if name == "GATHER":
            # GATHER copies whole bytes.
            return self._narrow_table(8 if self._weights(0)[0].size % 2 else bits)
        if bits == 4 and name == "FULLY_CONNECTED" and self._narrow_in_blocks():
            return self._unfuse_activation()
        if (
            bits == 4
            and name == "FULLY_CONNECTED"
            and has_int4_kernel(self.scheme, self.runtime)
            and not self._weights(1).shape[1] % 2
        ):
            self._op.inputs[1] = self._narrow(1, 4, 0)
            self._use_hybrid_kernel(_HYBRID_VERSIONS[name][True])
        elif mode != "dynamic" or not self._make_hybrid(name, axes):
            self._narrow_and_expand(axes, bits)
        return []

    def _weights(self, position: int) -> NDArray[Any]:
        """An input's values if it is a float32 constant, else an empty array."""
        index = self._op.inputs[position] if position < len(self._op.inputs) else -1
        tensor = self._subgraph.tensors[index]
        usable = index >= 0 and editing.is_float(tensor) and not tensor.isVariable
        values = flatbuffer.constant(self.model, tensor) if usable else None
        return np.empty(0) if values is None else values

    def _channel_axes(self, name: str) -> dict[int, int]:
        axes = _CHANNEL_AXES.get(name, {})
        if name == "BATCH_MATMUL" and self._op.builtinOptions and self._op.builtinOptions.adjY:
            axes = {1: -2}
        return {
            position: axis % weights.ndim
            for position, axis in axes.items()
            if (weights := self._weights(position)).ndim > 1 and np.isfinite(weights).all()
        }

    def _allows(self, op: str, version: int, otherwise: str) -> bool:
        if not (loads := self.runtime.loads(op, version)):
            self.notes.add(f"{otherwise}, as runtime {self.runtime.oldest} lacks {op} version {version}")
        return loads

    def _halve(self, least: int) -> None:
        for position in range(len(self._op.inputs)):
            if (weights := self._weights(position)).size < max(least, 1):
                continue
            key = (self._op.inputs[position], "float16")
            if key not in self._narrowed:
                if (halves := rounding.to_float16(weights)) is None:
                    self.reasons[layer_key(self._subgraph, self._op)] = BEYOND_FLOAT16
                    continue
                error = rounding.relative_error(weights, halves)
                self._narrowed[key] = self._store(position, "float16", halves), error
            self._expand(position, self._use(key), version=3)

    def _narrow_and_expand(self, axes: dict[int, int], bits: int) -> None:
        per_channel = self.scheme.per_channel and self._allows("DEQUANTIZE", 5, "weights got one scale each")
        for position, axis in axes.items():
            narrow = self._narrow(position, bits, axis if per_channel else None)
            self._expand(position, narrow, version=6 if bits == 4 else 5 if per_channel else 2)

    def _make_hybrid(self, name: str, axes: dict[int, int]) -> bool:
        """Hand the op its int8 weights as they are, if it has a kernel for that."""
        versions = _HYBRID_VERSIONS.get(name, {})
        per_channel = self.scheme.per_channel and True in versions
        if per_channel:
            per_channel = self._allows(name, versions[True], f"{name} got one scale for each weight tensor")
        if per_channel not in versions or (name.endswith("LSTM") and self._weights(10).size):
            return False  # The hybrid kernel wants an LSTM's peephole weights in int8 too.
        for position, axis in axes.items():
            self._op.inputs[position] = self._narrow(position, 8, axis if per_channel else None)
        self._use_hybrid_kernel(versions[per_channel])
        return True

    def _use_hybrid_kernel(self, version: int) -> None:
        if hasattr(self._op.builtinOptions, "asymmetricQuantizeInputs"):
            self._op.builtinOptions.asymmetricQuantizeInputs = True
        flatbuffer.set_op_version(
            self.model, self._op, max(version, flatbuffer.op_version(self.model, self._op))
        )

    def _narrow_in_blocks(self) -> bool:
        weights, size = self._weights(1), self.scheme.block_size
        if not size or weights.shape[1] % size:
            return False
        if not self.runtime.has(_BLOCKS_RELEASE):
            self.notes.add(
                f"weights got one scale for each channel, as blocks need runtime {_BLOCKS_RELEASE}"
            )
            return False
        key = (self._op.inputs[1], "blocks")
        if key not in self._narrowed:
            rounded = rounding.to_int4_blocks(weights, size)
            scales = rounded.scales.astype(np.float16).reshape(len(weights), -1)
            blocks = schema.BlockwiseQuantizationT(self._add_scales(scales), zeroPoints=-1, blockSize=size)
            kind = schema.QuantizationDetails.BlockwiseQuantization
            parameters = schema.QuantizationParametersT(detailsType=kind, details=blocks)
            error = rounding.relative_error(weights.reshape(-1, size), rounded.values * rounded.scales)
            self._narrowed[key] = self._store(1, "int4", rounded.values, parameters), error
        self._op.inputs[1] = self._use(key)
        self._use_hybrid_kernel(_HYBRID_VERSIONS["FULLY_CONNECTED"][True])
        return True

    def _unfuse_activation(self) -> list[Any]:
        """Without XNNPACK, LiteRT's kernel for blocks ignores a fused activation."""
        op, subgraph, options = self._op, self._subgraph, self._op.builtinOptions
        if not options or not options.fusedActivationFunction:
            return []
        activation = _ACTIVATIONS[options.fusedActivationFunction]
        options.fusedActivationFunction = schema.ActivationFunctionType.NONE
        results, name = op.outputs, layer_key(subgraph, op) + TWIN_SUFFIX
        op.outputs = [flatbuffer.add_tensor(subgraph, subgraph.tensors[results[0]], "float32", name)]
        return [flatbuffer.new_op(self.model, activation, 1, list(op.outputs), results)]

    def _narrow_table(self, bits: int) -> list[Any]:
        """Look rows up in the narrow table and expand only those, so that it never takes float memory."""
        op, subgraph, table = self._op, self._subgraph, self._weights(0)
        options = op.builtinOptions or schema.GatherOptionsT()
        # Rounded by row, a table that is tied to a dense layer has that layer's bytes, which are stored once.
        is_tied = subgraph.tensors[op.inputs[0]].buffer in self._dense_buffers
        worth_it = bits == 4 or is_tied or math.prod(table.shape[1:]) >= _MIN_SCALED_ROW
        by_row = self.scheme.per_channel and worth_it and options.axis == options.batchDims == 0
        key = (op.inputs[0], "table", bits, by_row)
        rounded = rounding.to_integers(table, bits, 0 if by_row else None)
        # GATHER cannot carry a scale for each row, so a second one looks those up.
        scale = 1.0 if by_row else rounded.scales
        if key not in self._narrowed:
            error = rounding.relative_error(table, rounded.values * rounded.scales)
            self._narrowed[key] = self._store(0, f"int{bits}", rounded.values, editing.affine(scale)), error

        (result,), ids, float_lookup = op.outputs, op.inputs[1], copy.copy(op)
        like, name = subgraph.tensors[result], layer_key(subgraph, op)
        rows = flatbuffer.add_tensor(
            subgraph, like, f"int{bits}", name + TWIN_SUFFIX, 0, editing.affine(scale)
        )
        expand = flatbuffer.new_op(self.model, "DEQUANTIZE", 6 if bits == 4 else 2, [rows], [result])
        op.inputs, op.outputs = [self._use(key), ids], [rows]
        flatbuffer.set_op_version(
            self.model, op, max(7 if bits == 4 else 2, flatbuffer.op_version(self.model, op))
        )
        if not by_row:
            return [expand]
        expand.outputs = [flatbuffer.add_tensor(subgraph, like, "float32", f"steps{rows}")]
        scales = flatbuffer.add_tensor(
            subgraph, _with_unit_rows(like, table.ndim - 1), "float32", f"scales{rows}"
        )
        float_lookup.inputs, float_lookup.outputs = [self._add_scales(rounded.scales), ids], [scales]
        multiply = flatbuffer.new_op(self.model, "MUL", 1, [*expand.outputs, scales], [result])
        multiply.builtinOptionsType, multiply.builtinOptions = (
            schema.BuiltinOptions.MulOptions,
            schema.MulOptionsT(),
        )
        return [expand, float_lookup, multiply]

    def _narrow(self, position: int, bits: int, axis: int | None) -> int:
        key = (self._op.inputs[position], bits, axis)
        if key not in self._narrowed:
            weights = self._weights(position)
            rounded = rounding.to_integers(weights, bits, axis)
            parameters = editing.affine(rounded.scales, axis=axis or 0)
            error = rounding.relative_error(weights, rounded.values * rounded.scales)
            self._narrowed[key] = self._store(position, f"int{bits}", rounded.values, parameters), error
        return self._use(key)

    def _store(self, position: int, dtype: str, values: NDArray[Any], quantization: Any = None) -> int:
        original = self._subgraph.tensors[self._op.inputs[position]]
        buffer = flatbuffer.add_buffer(self.model, rounding.pack_int4(values) if dtype == "int4" else values)
        name = flatbuffer.tensor_name(original)
        return flatbuffer.add_tensor(self._subgraph, original, dtype, name, buffer, quantization)

    def _add_scales(self, scales: NDArray[Any]) -> int:
        return flatbuffer.add_constant(
            self.model, self._subgraph, scales, f"scales{len(self._subgraph.tensors)}"
        )

    def _use(self, key: tuple[object, ...]) -> int:
        index, error = self._narrowed[key]
        layer = layer_key(self._subgraph, self._op)
        self.errors[layer] = max(error, self.errors.get(layer, 0))
        return index

    def _expand(self, position: int, narrow: int, version: int) -> None:
        subgraph = self._subgraph
        if narrow not in self._expanded:
            wide = flatbuffer.add_tensor(subgraph, subgraph.tensors[narrow], "float32", f"expanded{narrow}")
            subgraph.operators.append(flatbuffer.new_op(self.model, "DEQUANTIZE", version, [narrow], [wide]))
            self._expanded[narrow] = wide
        self._op.inputs[position] = self._expanded[narrow]


def _with_unit_rows(tensor: Any, row_rank: int) -> Any:
    """A tensor like a lookup's result, with one number in place of each row."""
    like = copy.copy(tensor)
    for attribute in ("shape", "shapeSignature"):
        if sizes := flatbuffer.indices(getattr(tensor, attribute)):
            setattr(like, attribute, sizes[:-row_rank] + [1] * row_rank)
    return like
