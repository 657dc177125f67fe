"""Which op makes and which ops read each tensor of a model's first subgraph, and edits that need that."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modelbuild_quant.lite.editing import is_float
from modelbuild_quant.lite.float_model import PART_SUFFIX, layer_key
from modelbuild_tflite.toolkit import Model, flatbuffer, schema

Array: TypeAlias = NDArray[Any]

#: The ops whose inputs are activations, weights and a bias, with channels last.
WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_ACTIVATIONS = {code: name for name, code in vars(schema.ActivationFunctionType).items() if name.isupper()}


class Dataflow:
    """Tensors go by their indices. The maps are those from before any edit."""

    def __init__(self, model: Model) -> None:
        self.model, self.subgraph = model, model.subgraphs[0]
        self.ops = list(self.subgraph.operators)
        self.makers: dict[int, Any] = {index: op for op in self.ops for index in op.outputs}
        #: Without SHAPE, which does not look at the values.
        self.readers: dict[int, list[Any]] = defaultdict(list)
        for op in self.ops:
            for index in dict.fromkeys(op.inputs) if self.op_name(op) != "SHAPE" else ():
                self.readers[index].append(op)
        self._buffer_reads = Counter(
            tensor.buffer
            for subgraph, op in flatbuffer.operators(model)
            for tensor in flatbuffer.tensors_at(subgraph, op.inputs)
        )

    def op_name(self, op: Any) -> str:
        return flatbuffer.op_name(self.model, op)

    def key(self, op: Any) -> str:
        return layer_key(self.subgraph, op)

    def tensor(self, index: int) -> Any:
        return self.subgraph.tensors[index]

    def name(self, index: int) -> str:
        return flatbuffer.tensor_name(self.tensor(index))

    def shape(self, index: int) -> list[int]:
        """With -1 for a size that is not known."""
        return flatbuffer.shape_of(self.tensor(index))

    def constant(self, index: int) -> Array | None:
        return None if index < 0 else flatbuffer.constant(self.model, self.tensor(index))

    def bias(self, op: Any) -> Array | None:
        return self.constant(op.inputs[2]) if len(op.inputs) > 2 else None

    def is_activation(self, index: int) -> bool:
        """Whether it holds floats that are computed."""
        tensor = self.tensor(index)
        return index >= 0 and is_float(tensor) and not flatbuffer.is_constant(self.model, tensor)

    def is_shared(self, index: int) -> bool:
        """Whether several ops read this constant, so that changing it for one would store it twice."""
        return self._buffer_reads[self.tensor(index).buffer] > 1

    def has_own_weights(self, op: Any) -> bool:
        """Whether it is a float layer whose weights and bias may be changed."""
        if self.op_name(op) not in WEIGHTED or not self.is_activation(op.inputs[0]):
            return False
        constants = [self.constant(index) for index in op.inputs[1:] if index >= 0]
        are_plain = all(c is not None and c.dtype == np.float32 and np.isfinite(c).all() for c in constants)
        sizes = self.shape(op.inputs[0])
        has_channels = self.op_name(op) == "FULLY_CONNECTED" or (len(sizes) == 4 and sizes[3] > 0)
        return are_plain and has_channels and not self.is_shared(op.inputs[1])

    def ops_for(self, wanted: Iterable[int], given: Collection[int]) -> list[Any]:
        """The ops that compute the wanted tensors from the given ones, in order."""
        needed, pending = set(), list(wanted)
        while pending:
            op = None if (index := pending.pop()) in given else self.makers.get(index)
            if op is not None and id(op) not in needed:
                needed.add(id(op))
                pending += op.inputs
        return [op for op in self.ops if id(op) in needed]

    def set_constant(self, op: Any, position: int, values: Array) -> None:
        """Give this op alone other float values for an input."""
        op.inputs[position] = self.add_constant(op, np.asarray(values, np.float32))

    def add_constant(self, owner: Any, values: Array) -> int:
        return flatbuffer.add_constant(self.model, self.subgraph, values, self._part_name(owner))

    def add_activation(self, owner: Any, like: int) -> int:
        """A tensor for an op that counts as a part of the owner's layer."""
        return flatbuffer.add_tensor(self.subgraph, self.tensor(like), "float32", self._part_name(owner))

    def arithmetic(self, name: str, inputs: list[int], result: int, activation: str = "NONE") -> Any:
        """A new ADD, SUB or MUL, for the caller to place."""
        options = getattr(schema, f"{name.title()}OptionsT")()
        options.fusedActivationFunction = getattr(schema.ActivationFunctionType, activation)
        return flatbuffer.new_op(self.model, name, 1, inputs, [result], options)

    def replace(self, op: Any, ops: Iterable[Any]) -> None:
        place = self.subgraph.operators.index(op)
        self.subgraph.operators[place : place + 1] = ops

    def _part_name(self, owner: Any) -> str:
        return f"{self.key(owner)}{PART_SUFFIX}{len(self.subgraph.tensors)}"


def fused_activation(op: Any) -> str:
    return str(_ACTIVATIONS[getattr(op.builtinOptions, "fusedActivationFunction", 0)])
