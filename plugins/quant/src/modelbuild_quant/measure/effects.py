"""What each layer does to the model's outputs when it alone is quantized.

A run of layers is tried by putting their quantized ops into the float model. Runs are halved, the one with
the largest effect first, until each is one layer or the time is spent. A run that was not halved to the
end shares its effect among its layers by their own errors.
"""

from __future__ import annotations

import copy
import heapq
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from modelbuild_formats import Call
from modelbuild_quant.lite import editing
from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.float_model import op_key
from modelbuild_quant.measure.outputs import OutputError, output_ports
from modelbuild_quant.measure.parts import Part, inputs_of
from modelbuild_tflite.toolkit import Model, flatbuffer


def layer_effects(
    reference: Model,
    quantized: Model,
    own_errors: Mapping[str, float],
    calls: Sequence[Call],
    error_of: OutputError,
    most_runs: int,
) -> dict[str, float]:
    """By layer key, for the quantized layers of the first subgraph."""
    splicer = _Splicer(reference, quantized)

    def effect(keys: Collection[str]) -> float:
        flow = splicer.with_quantized(keys)
        outputs = list(output_ports(reference).values())
        part = Part(flow, flow.subgraph.inputs, outputs)
        results = (part(inputs_of(flow, call)) for call in calls)
        return error_of([result[index] for index in outputs] for result in results)

    if len(splicer.keys) <= most_runs:
        return {key: effect([key]) for key in splicer.keys}
    effects: dict[str, float] = {}
    for size, keys in _halved(splicer.keys, effect, most_runs):
        shares = [own_errors.get(key, 0) + 1e-9 for key in keys]
        effects |= {key: size * share / math.hypot(*shares) for key, share in zip(keys, shares, strict=True)}
    return effects


def _halved(
    keys: list[str], effect: Callable[[list[str]], float], most_runs: int
) -> list[tuple[float, list[str]]]:
    pending, single = [(-math.inf, keys)], list[tuple[float, list[str]]]()
    for _ in range(max(most_runs // 2, 1)):
        _, run = heapq.heappop(pending)
        for half in (run[: len(run) // 2], run[len(run) // 2 :]):
            heapq.heappush(pending if len(half) > 1 else single, (-effect(half), half))
    return [(-negative, run) for negative, run in pending + single]


class _Splicer:
    """Holds the tensors, buffers and opcodes of both models, so that one graph can have ops of either."""

    def __init__(self, reference: Model, quantized: Model) -> None:
        self._exact, self._rounded = Dataflow(reference), Dataflow(quantized)
        self._model = model = copy.copy(reference)
        self._subgraph = copy.copy(self._exact.subgraph)
        model.subgraphs = [self._subgraph, *reference.subgraphs[1:]]
        model.buffers = [*reference.buffers, *quantized.buffers]
        model.operatorCodes = [*reference.operatorCodes, *quantized.operatorCodes]
        self._subgraph.tensors = [*self._subgraph.tensors, *map(self._moved, self._rounded.subgraph.tensors)]
        twins = {self._identity(self._rounded, op): op for op in self._rounded.ops if self._rounds(op)}
        #: The ops that stand in for each op of the float model, by its `id`.
        self._stand_ins = {
            id(op): self._wrapped(op, twins[identity])
            for op in self._exact.ops
            if (identity := self._identity(self._exact, op)) in twins
        }
        self.keys = list(
            dict.fromkeys(self._exact.key(op) for op in self._exact.ops if id(op) in self._stand_ins)
        )

    def with_quantized(self, keys: Collection[str]) -> Dataflow:
        self._subgraph.operators = [
            each
            for op in self._exact.ops
            for each in (self._stand_ins.get(id(op), [op]) if self._exact.key(op) in keys else [op])
        ]
        return Dataflow(self._model)

    def _identity(self, flow: Dataflow, op: Any) -> tuple[str, str]:
        return op_key(flow.subgraph, op), flow.op_name(op)

    def _rounds(self, op: Any) -> bool:
        flow = self._rounded
        operands = [index for each in (*self._expansions(op), op) for index in each.inputs if index >= 0]
        tensors = flatbuffer.tensors_at(flow.subgraph, operands + op.outputs)
        # A table's rows get their scales from later ops, and state cannot be converted.
        if flow.op_name(op) in ("GATHER", "SHAPE") or any(tensor.isVariable for tensor in tensors):
            return False
        return any(map(flatbuffer.is_quantized, tensors))

    def _expansions(self, op: Any) -> list[Any]:
        flow = self._rounded
        makers = [flow.makers[index] for index in op.inputs if index in flow.makers]
        return [
            each
            for each in makers
            if flow.op_name(each) == "DEQUANTIZE"
            and flatbuffer.is_constant(flow.model, flow.tensor(each.inputs[0]))
        ]

    def _wrapped(self, original: Any, twin: Any) -> list[Any]:
        """The quantized op, between conversions from and to the float op's tensors."""
        before, after = list(map(self._moved_op, self._expansions(twin))), list[Any]()
        op = self._moved_op(twin)
        for expansion in before:  # Layers that share weights may be tried together.
            (shared,), expansion.outputs = expansion.outputs, [self._new_like(expansion.outputs[0])]
            op.inputs = [expansion.outputs[0] if index == shared else index for index in op.inputs]
        for side, conversions, name in (("inputs", before, "QUANTIZE"), ("outputs", after, "DEQUANTIZE")):
            indices = getattr(op, side)
            for position, exact in enumerate(getattr(original, side)[: len(indices)]):
                if exact < 0 or flatbuffer.is_constant(self._model, self._subgraph.tensors[exact]):
                    continue
                if self._exact.is_activation(exact) and not editing.is_float(
                    self._subgraph.tensors[indices[position]]
                ):
                    indices[position] = self._new_like(indices[position])
                    ends = ([exact], [indices[position]])[:: 1 if side == "inputs" else -1]
                    conversions.append(flatbuffer.new_op(self._model, name, 2, *ends))
                else:
                    indices[position] = exact
        return [*before, op, *after]

    def _new_like(self, index: int) -> int:
        self._subgraph.tensors.append(self._subgraph.tensors[index])
        return len(self._subgraph.tensors) - 1

    def _moved(self, tensor: Any) -> Any:
        tensor = copy.copy(tensor)
        tensor.buffer += len(self._exact.model.buffers)
        if tensor.quantization and tensor.quantization.details:
            tensor.quantization = copy.deepcopy(tensor.quantization)
            tensor.quantization.details.scales += len(self._exact.subgraph.tensors)
        return tensor

    def _moved_op(self, op: Any) -> Any:
        op, offset = copy.copy(op), len(self._exact.subgraph.tensors)
        op.opcodeIndex += len(self._exact.model.operatorCodes)
        op.inputs, op.outputs = (
            [i + offset if i >= 0 else i for i in side] for side in (op.inputs, op.outputs)
        )
        return op
