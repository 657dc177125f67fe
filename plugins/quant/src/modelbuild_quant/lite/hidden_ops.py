"""Hides ops from the stock quantizer, so that they come out of it exactly as they went in.

    CONV_2D(x, weights, bias)  ->  CUSTOM "hidden:0"(x)  ->  the quantizer  ->  CONV_2D(x', weights, bias)

It cannot be told to leave one op and its weights alone, but it does that for a custom op.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

from modelbuild_tflite.toolkit import Model, flatbuffer, schema

_PREFIX = "hidden:"


@dataclass(frozen=True)
class _Hidden:
    op: Any
    opcode: Any
    #: The constants and state that it keeps to itself, each with its buffer, by input position.
    private: dict[int, tuple[Any, Any]]


@dataclass
class HiddenOps:
    """The ops that were taken out of one model."""

    _hidden: list[_Hidden] = field(default_factory=list)

    def hide(self, model: Model, subgraph: Any, op: Any) -> Any:
        """The custom op that stands in for this one."""
        private = {
            position: (copy.deepcopy(tensor), model.buffers[tensor.buffer])
            for position, index in enumerate(op.inputs)
            if index >= 0
            and ((tensor := subgraph.tensors[index]).isVariable or flatbuffer.is_constant(model, tensor))
        }
        custom, name = schema.BuiltinOperator.CUSTOM, f"{_PREFIX}{len(self._hidden)}".encode()
        self._hidden.append(_Hidden(op, copy.copy(model.operatorCodes[op.opcodeIndex]), private))
        model.operatorCodes.append(schema.OperatorCodeT(custom, name, builtinCode=custom))
        inputs = [index for position, index in enumerate(op.inputs) if index >= 0 and position not in private]
        return schema.OperatorT(len(model.operatorCodes) - 1, inputs, list(op.outputs))

    def restore(self, model: Model) -> None:
        """Put the hidden ops back into the quantizer's result."""
        for subgraph in model.subgraphs:
            restored: dict[bytes, int] = {}
            for place, stand_in in enumerate(subgraph.operators):
                if (name := flatbuffer.op_name(model, stand_in)).startswith(_PREFIX):
                    hidden = self._hidden[int(name.removeprefix(_PREFIX))]
                    subgraph.operators[place] = _restored(model, subgraph, hidden, stand_in, restored)


def _restored(model: Model, subgraph: Any, hidden: _Hidden, stand_in: Any, added: dict[bytes, int]) -> Any:
    op = copy.deepcopy(hidden.op)
    op.opcodeIndex, op.intermediates = _opcode_index(model, hidden.opcode), None
    op.outputs = stand_in.outputs
    activations = iter(stand_in.inputs)
    for position, index in enumerate(op.inputs):
        if position in hidden.private:
            tensor, buffer = hidden.private[position]
            if tensor.name not in added:
                model.buffers.append(buffer)
                subgraph.tensors.append(copy.copy(tensor))
                subgraph.tensors[-1].buffer = len(model.buffers) - 1
                added[tensor.name] = len(subgraph.tensors) - 1
            op.inputs[position] = added[tensor.name]
        elif index >= 0:
            op.inputs[position] = next(activations)
    return op


def _opcode_index(model: Model, opcode: Any) -> int:
    known = [(flatbuffer.opcode_name(each), each.version) for each in model.operatorCodes]
    if (wanted := (flatbuffer.opcode_name(opcode), opcode.version)) in known:
        return known.index(wanted)
    model.operatorCodes.append(opcode)
    return len(known)
