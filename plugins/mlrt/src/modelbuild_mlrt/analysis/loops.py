"""Which values of a loop count its iterations, and what they count up to."""

from __future__ import annotations

from collections.abc import Container

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, TensorType, i1, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import functions, symbol_name, terminator
from modelbuild_tf.toolkit import LOOPS

SCALAR, BOOLEAN = TensorType(i32, []), TensorType(i1, [])


def loops(module: ModuleOp) -> list[Operation]:
    """Inner loops come first, so a pass that copies an outer loop's body copies them rewritten."""
    return [op for op in module.walk() if tf.kind_of(op) in LOOPS]


def body_name(op: Operation) -> str:
    """Of a loop of any kind, and "" for any other operation."""
    step = op.attributes.get("body" if tf.kind_of(op) in LOOPS else "body_fn")
    return "" if step is None else symbol_name(step)


def condition_and_body(loop: Operation, module: ModuleOp) -> tuple[FuncOp, FuncOp]:
    by_name = functions(module)
    return by_name[symbol_name(loop.attributes["cond"])], by_name[symbol_name(loop.attributes["body"])]


def invariants_of(step: FuncOp) -> list[int]:
    """The positions of the values that a loop's body returns as they are."""
    following = terminator(step).operands
    return [argument.index for argument in step.args if following[argument.index] is argument]


def counters_of(step: FuncOp) -> list[int]:
    """The positions of the values that it adds 1 to."""
    following = terminator(step).operands
    return [argument.index for argument in step.args if _adds_one(following[argument.index].owner, argument)]


def scalar(value: SSAValue) -> int | None:
    """The value of an int32 constant of rank 0."""
    content = value.owner.attributes["value"] if isinstance(value.owner, tf.op_class("Const")) else None
    if isinstance(content, DenseIntOrFPElementsAttr) and content.type == SCALAR:
        return int(content.get_values()[0])
    return None


def bounds_of(
    condition: SSAValue, counters: Container[int], invariants: Container[int]
) -> list[SSAValue] | None:
    """If the condition says only that counters are below fixed values, those values."""
    op = condition.owner
    if isinstance(op, tf.op_class("LogicalAnd")):
        left, right = (bounds_of(value, counters, invariants) for value in op.operands)
        return left and right and left + right
    if isinstance(op, tf.op_class("Less")):
        counter, bound = op.operands
        is_invariant = isinstance(bound, BlockArgument) and bound.index in invariants
        is_fixed = (is_invariant and bound.type == SCALAR) or scalar(bound) is not None
        if isinstance(counter, BlockArgument) and counter.index in counters and is_fixed:
            return [bound]
    return None


def _adds_one(op: object, counter: SSAValue) -> bool:
    if not isinstance(op, tf.TFOp) or op.kind not in ("Add", "AddV2"):
        return False
    return [scalar(value) for value in op.operands if value is not counter] == [1]
