"""Stores the weights of a StableHLO source in fewer bits. The module widens them, and computes in float32.

Before: w = constant<f32>
After:  w = convert(optimization_barrier(constant<f16>))
    or: w = convert(optimization_barrier(constant<i8>)) * scales

The barrier keeps a compiler from folding the weights back to their full size.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import Context
from modelbuild_quant import Scheme
from modelbuild_quant.toolkit import Weight, narrow_weights
from modelbuild_xla import modules
from modelbuild_xla.cleanup import flatten
from modelbuild_xla.convolutions import Convolution
from modelbuild_xla.jaxlib_api import Module, Operation, Value, ir, run_passes, stablehlo
from modelbuild_xla.stablehlo_model import StableHloModel

#: Weights may pass through these on their way to a layer.
_MOVES = ("stablehlo.convert", "stablehlo.reshape", "stablehlo.transpose", "stablehlo.broadcast_in_dim")
_LAYERS = ("convolution", "dot", "dot_general", "dynamic_gather", "gather")


def quantize(context: Context, scheme: Scheme) -> None:
    model = StableHloModel.read(context.input)
    model.require_weights()
    edited = {name: model.module(name) for name in model.originals}
    constants = [op for module in edited.values() for op in _float_constants(module)]
    for op, narrow in zip(constants, narrow_weights(context, scheme, _weights(constants)), strict=True):
        if narrow:
            with op.context, ir.Location.unknown(), ir.InsertionPoint(op):
                modules.replace(op, [_widened(op, narrow.stored, narrow.scales)])
    for name, module in edited.items():
        model = model.with_module(name, module)
    interface = dataclasses.replace(model.interface, quantization=scheme.label)
    dataclasses.replace(model, interface=interface).write(context.output)


def _float_constants(module: Module) -> Iterator[Operation]:
    # JAX passes weights to inner functions, and repeats those that several of them use.
    flatten(module)
    run_passes(module, "cse")
    for op in modules.operations(module.operation):
        is_constant = op.name == "stablehlo.constant" and str(op.result.type.element_type) == "f32"
        if is_constant and isinstance(op.attributes["value"], ir.DenseElementsAttr):
            yield op


def _weights(constants: Sequence[Operation]) -> list[Weight]:
    """A module's ops have no names, so a layer goes by its kind and a number, as in `dot_general_2`."""
    counts: Counter[str] = Counter()
    weights = []
    for op in constants:
        kind, axis = _use_of(op.result, list(range(op.result.type.rank)))
        weights.append(Weight(f"{kind}_{counts[kind]}", kind, modules.array_of(op), axis))
        counts[kind] += 1
    return weights


def _use_of(value: Value, origins: Sequence[int]) -> tuple[str, int | None]:
    """The op that computes with a constant and, if it is a layer, the constant's axis of output channels.

    `origins` has the constant's axis for each of the value's.
    """
    use = next(iter(value.uses), None)
    if use is None:
        return "constant", None
    op, position = use.owner.operation, use.operand_number
    kind = op.name.partition(".")[2]
    if kind == "while":
        return _use_of(op.regions[1].blocks[0].arguments[position], origins)
    if kind == "transpose":
        return _use_of(op.result, [origins[axis] for axis in op.attributes["permutation"]])
    if op.name in _MOVES and origins:
        # Any axis gives right results, so where axes are merged or split, a near one will do.
        rank = op.result.type.rank
        return _use_of(op.result, [*[origins[0]] * rank, *origins][len(origins) :])
    if kind not in _LAYERS or not origins:
        return kind, None
    return kind, origins[_channel_axis(op, kind, position)]


def _channel_axis(op: Operation, kind: str, position: int) -> int:
    if kind == "convolution":
        return int(Convolution.of(op).axes.kernel_output_feature_dimension)
    if kind == "dot_general":
        numbers = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
        summed = numbers.rhs_contracting_dimensions if position else numbers.lhs_contracting_dimensions
        return max(set(range(op.operands[position].type.rank)) - set(summed), default=0)
    return -1 if kind == "dot" and position else 0


def _widened(constant: Operation, stored: NDArray[Any], scales: NDArray[Any] | None) -> Value:
    wide = constant.result.type
    kept = stablehlo.OptimizationBarrierOp([stablehlo.constant(modules.dense(stored))]).results[0]
    value = stablehlo.convert(wide, kept)
    if scales is None:
        return value
    factors = np.asarray(scales, np.float32)
    axes = list(range(wide.rank - factors.ndim, wide.rank))
    return stablehlo.multiply(
        value, stablehlo.broadcast_in_dim(wide, stablehlo.constant(modules.dense(factors)), axes)
    )
