"""A `map_fn` with no loop: each op of its body is done once, for all rows.

    for i in range(n): out[i] = tanh(rows[i]) + sum(rows[i])
    =>  x = gather(rows, range(n));  out = scatter(tanh(x) + sum(x, 1)[:, None])

A value that depends on `i` gains a first axis. Its own shape must be known, so that all rows agree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow
from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from modelbuild_mlrt.analysis.effects import Effects
from modelbuild_mlrt.analysis.loops import SCALAR
from modelbuild_mlrt.dialects import tf, tf_mlrt
from modelbuild_mlrt.functions import body, integer, terminator
from modelbuild_mlrt.loop_forms import kinds
from modelbuild_mlrt.loop_forms.building import add, add_integers, detached, element_of, static_shape
from modelbuild_mlrt.translate.attributes import dtype_of, tensor_proto, tensor_type

#: All rows of a value are in memory at once.
_MOST_ELEMENTS_IN_A_ROW = 4096
_SLICE_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


class _CannotVectorize(Exception):
    pass


def vectorize(loop: tf_mlrt.MapFnOp, step: FuncOp, effects: Effects) -> bool:
    """Replace the loop if every op of its body allows it."""
    if effects.of_function(step) or not all(tf.has_kernel(op) or tf.is_constant(op) for op in body(step)):
        return False
    count = len(loop.lists)
    rows = _Rows(loop.count, step, loop.arguments[count:])
    try:
        for op in body(step):
            rows.add(op)
        filled = [rows.fill(*pair) for pair in zip(loop.arguments, terminator(step).operands, strict=False)]
    except _CannotVectorize:
        rows.block.erase(safe_erase=False)
        return False
    Rewriter.replace_op(loop, detached(rows.block), filled)
    return True


class _Rows:
    def __init__(self, count: SSAValue, step: FuncOp, invariants: Sequence[SSAValue]) -> None:
        self.block = block = Block()
        zero, one = add_integers(block, 0), add_integers(block, 1)
        end = add(block, "Maximum", [count, zero], SCALAR, T=i32)
        self._indices = add(block, "Range", [zero, end, one], tensor_type("int32", [None]), Tidx=i32)
        self._values = dict[SSAValue, SSAValue](zip(step.args, [self._indices, *invariants], strict=True))
        self._varying: set[SSAValue] = {step.args[0]}

    def add(self, op: Operation) -> None:
        varies = [value in self._varying for value in op.operands]
        if not any(varies):
            self.block.add_op(op.clone(self._values))
            return
        if len(op.results) != 1:
            raise _CannotVectorize
        self._values[op.results[0]] = self._for_all_rows(op, varies)
        self._varying.add(op.results[0])

    def fill(self, tensor_list: SSAValue, element: SSAValue) -> SSAValue:
        if element not in self._varying:
            raise _CannotVectorize
        operands = [tensor_list, self._values[element], self._indices]
        kind = "TensorListScatterIntoExistingList"
        return add(self.block, kind, operands, tensor_list.type, element_dtype=element_of(element))

    def _for_all_rows(self, op: Operation, varies: list[bool]) -> SSAValue:
        kind, shape = tf.kind_of(op), _shape(op.results[0])
        first, *others = operands = [self._values[value] for value in op.operands]
        only_first = varies[0] and not any(varies[1:])
        if kind in kinds.ELEMENTWISE:
            return self._like(op, [self._with_rank(value, len(shape)) for value in op.operands])
        if kind in kinds.RESHAPES and only_first:
            return self._reshaped(first, shape)
        if kind in kinds.ALONG_AXES and only_first:
            return self._like(op, [first, self._shifted(op.operands[1])], Tidx=i32)
        if kind in kinds.PRODUCTS and only_first and not integer(op.attributes["transpose_a"]):
            product = self._like(op, [self._reshaped(first, _shape(op.operands[0])[1:]), *others], shape[1:])
            return self._reshaped(product, shape)
        if only_first and (kind in ("Softmax", "LogSoftmax") or _adds_to_last_axis(op)):
            return self._like(op, operands)
        if kind == "Transpose" and only_first:
            order = add_integers(self.block, [0, *_constant(op.operands[1]) + 1])
            return self._like(op, [first, order], Tperm=i32)
        if kind == "StridedSlice" and only_first:
            return self._sliced(op, first)
        if kind == "AddN" and all(varies):
            return self._like(op, operands)
        if kind == "Pack" and all(varies):
            axis = integer(op.attributes["axis"])
            return self._like(op, operands, axis=IntegerAttr(axis + (axis >= 0), i64))
        if kind == "ConcatV2" and all(varies[:-1]):
            return self._like(op, [*operands[:-1], self._shifted(op.operands[-1])], Tidx=i32)
        if (
            kind == "GatherV2"
            and not varies[0]
            and _constant(op.operands[2]) == integer(op.attributes["batch_dims"]) == 0
        ):
            return self._like(op, operands)
        if kind == "TensorListGetItem" and varies == [False, True, False]:
            return self._like(op, [*operands[:2], add_integers(self.block, shape)], kind="TensorListGather")
        raise _CannotVectorize

    def _like(
        self,
        op: Operation,
        operands: Sequence[SSAValue],
        shape: Sequence[int] | None = None,
        kind: str = "",
        **attributes: Attribute,
    ) -> SSAValue:
        """The op again, on other operands."""
        result = _with_rows(op.results[0], _shape(op.results[0]) if shape is None else shape)
        return add(self.block, kind or tf.kind_of(op), operands, result, **op.attributes | attributes)

    def _reshaped(self, rows: SSAValue, shape: Sequence[int]) -> SSAValue:
        operands = [rows, add_integers(self.block, [-1, *shape])]
        return add(self.block, "Reshape", operands, _with_rows(rows, shape), T=element_of(rows), Tshape=i32)

    def _with_rank(self, value: SSAValue, rank: int) -> SSAValue:
        """Broadcasting aligns the last axes, so the rows of a smaller operand need axes put after them."""
        if value not in self._varying or len(shape := _shape(value)) == rank:
            return self._values[value]
        return self._reshaped(self._values[value], [*[1] * (rank - len(shape)), *shape])

    def _shifted(self, axes: SSAValue) -> SSAValue:
        numbers = _constant(axes)
        return add_integers(self.block, numbers + (numbers >= 0))

    def _sliced(self, op: Operation, rows: SSAValue) -> SSAValue:
        bounds = [add_integers(self.block, [1, *_constant(value)]) for value in op.operands[1:]]
        # The lowest bit of the first two masks takes all of the new axis.
        masks = {
            name: IntegerAttr(integer(op.attributes[name]) << 1 | (name in _SLICE_MASKS[:2]), i64)
            for name in _SLICE_MASKS
        }
        return self._like(op, [rows, *bounds], None, "", Index=i32, **masks)


def _shape(value: SSAValue) -> tuple[int, ...]:
    shape = static_shape(value)
    if shape is None or not 0 < math.prod(shape) <= _MOST_ELEMENTS_IN_A_ROW:
        raise _CannotVectorize
    return shape


def _with_rows(value: SSAValue, shape: Sequence[int]) -> Attribute:
    return tensor_type(dtype_of(value.type), [None, *shape])


def _constant(value: SSAValue) -> Any:
    if not isinstance(value.owner, tf.op_class("Const")):
        raise _CannotVectorize
    return np.asarray(tensorflow.make_ndarray(tensor_proto(value.owner.attributes["value"])))


def _adds_to_last_axis(op: Operation) -> bool:
    return tf.kind_of(op) == "BiasAdd" and tf.bytes_of(op.attributes["data_format"]) == b"NHWC"
