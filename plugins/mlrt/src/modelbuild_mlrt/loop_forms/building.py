"""Making the ops that the forms add."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow
from xdsl.dialects.builtin import ArrayAttr, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import items
from modelbuild_mlrt.translate.attributes import dtype_of, element_type, tensor_attr, tensor_type, type_list
from modelbuild_tf.toolkit import LOOPS


def add(
    block: Block, kind: str, operands: Sequence[SSAValue], result: Attribute, /, **attributes: Attribute
) -> SSAValue:
    block.add_op(op := tf.make(kind, operands, [result], **attributes))
    return op.results[0]


def add_constant(block: Block, value: Any) -> SSAValue:
    proto, shape = tensorflow.make_tensor_proto(value), np.shape(value)
    attributes = {"dtype": element_type(proto.dtype), "value": tensor_attr(proto)}
    return add(block, "Const", [], tensor_type(proto.dtype, shape), **attributes)


def add_integers(block: Block, value: Any) -> SSAValue:
    return add_constant(block, np.asarray(value, np.int32))


def detached(block: Block) -> list[Operation]:
    """Its ops, ready to be put elsewhere."""
    return [block.detach_op(op) for op in list(block.ops)]


def element_of(value: SSAValue) -> Attribute:
    """What an attribute such as `T` holds for this value."""
    return element_type(dtype_of(value.type))


def static_shape(value: SSAValue) -> tuple[int, ...] | None:
    """The shape of a tensor of numbers or booleans, if all of it is known."""
    dtype = dtype_of(value.type)
    if not isinstance(value.type, TensorType) or not (dtype.is_numeric or dtype.is_bool):
        return None
    shape = value.type.get_shape()
    return shape if all(size >= 0 for size in shape) else None


def with_more_operands(op: Operation, values: list[SSAValue]) -> None:
    """Replace a call, a branch or a loop with one that also passes these values to its functions."""
    types, is_loop = [value.type for value in values], tf.kind_of(op) in LOOPS
    key = "T" if is_loop else "Tin"
    attributes: dict[str, Attribute] = {
        **op.attributes,
        key: ArrayAttr([*items(op.attributes[key]), *type_list(types)]),
    }
    attributes.pop("output_shapes", None)
    results = [*op.result_types, *(types if is_loop else [])]
    wider = tf.make(tf.kind_of(op), [*op.operands, *values], results, **attributes)
    Rewriter.replace_op(op, wider, wider.results[: len(op.results)])
