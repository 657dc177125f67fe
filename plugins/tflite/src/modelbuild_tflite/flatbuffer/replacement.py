"""Puts several new ops in the place of one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from modelbuild_tflite.flatbuffer.editing import add_constant, add_tensor, new_op
from modelbuild_tflite.flatbuffer.reading import (
    Model,
    constant,
    dtype_name,
    is_constant,
    node_name,
    op_name,
    operators,
    shape_of,
    tensors_at,
)


def static_ops(model: Model) -> list[Replacement]:
    """A replacement, still empty, for each op that has one result and only static shapes."""
    return [
        Replacement(model, subgraph, op)
        for subgraph, op in operators(model)
        if len(op.outputs) == 1
        and not any(-1 in shape_of(each) for each in tensors_at(subgraph, op.inputs + op.outputs))
    ]


class Replacement:
    """Collects the new ops. Tensors are given and returned by index."""

    def __init__(self, model: Model, subgraph: Any, op: Any) -> None:
        self.model, self.subgraph, self.old = model, subgraph, op
        #: Those of the old op.
        self.op_name, self.node_name = op_name(model, op), node_name(subgraph.tensors[op.outputs[0]])
        self._result: int = op.outputs[0]
        self._ops: list[Any] = []

    def shape(self, tensor: int) -> list[int]:
        """With -1 for a size that is not known."""
        return shape_of(self.subgraph.tensors[tensor])

    def dtype(self, tensor: int) -> str:
        return dtype_name(self.subgraph.tensors[tensor])

    def values(self, tensor: int) -> NDArray[Any] | None:
        """Those of a constant."""
        return constant(self.model, self.subgraph.tensors[tensor]) if tensor >= 0 else None

    def constant(self, values: NDArray[Any] | Sequence[int]) -> int:
        """Plain integers become int32."""
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int32)
        return add_constant(self.model, self.subgraph, array, self._name("constant"))

    def add(
        self,
        name: str,
        inputs: Sequence[int],
        options: Any = None,
        *,
        like: int | None = None,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        version: int = 1,
    ) -> int:
        """Add an op. Its result has the type, scale and shape of `like`, by default its first input."""
        result = self._tensor(inputs[0] if like is None else like, shape, name, dtype)
        self._ops.append(new_op(self.model, name, version, list(inputs), [result], options))
        return result

    def keep(
        self, inputs: Sequence[int], *, shape: Sequence[int] | None = None, dtype: str | None = None
    ) -> int:
        """Add the old op itself, with these inputs."""
        result = self._tensor(self._result, shape, self.op_name, dtype)
        self.old.inputs, self.old.outputs = list(inputs), [result]
        self._ops.append(self.old)
        return result

    def reshaped(self, tensor: int, shape: Sequence[int]) -> int:
        if self.shape(tensor) == list(shape):
            return tensor
        if is_constant(self.model, self.subgraph.tensors[tensor]):
            view = self._tensor(tensor, shape, "constant")
            self.subgraph.tensors[view].buffer = self.subgraph.tensors[tensor].buffer
            return view
        return self.add("RESHAPE", [tensor, self.constant(shape)], shape=shape)

    def finish(self) -> None:
        """The last op's result, in the right shape, becomes that of the old op, whose place they take."""
        self.reshaped(self._ops[-1].outputs[0], self.shape(self._result))
        self._ops[-1].outputs = [self._result]
        place = self.subgraph.operators.index(self.old)
        self.subgraph.operators[place : place + 1] = self._ops

    def _tensor(self, like: int, shape: Sequence[int] | None, kind: str, dtype: str | None = None) -> int:
        """One of another `dtype` has no scale."""
        old, sizes = self.subgraph.tensors[like], self.shape(like) if shape is None else list(shape)
        new = schema.TensorT([abs(size) for size in sizes], hasRank=True)
        new.shapeSignature = sizes if -1 in sizes else None
        scales = None if dtype else old.quantization
        return add_tensor(self.subgraph, new, dtype or dtype_name(old), self._name(kind), 0, scales)

    def _name(self, kind: str) -> str:
        return f"{self.node_name}/{kind.lower()}_{len(self.subgraph.tensors)}"
