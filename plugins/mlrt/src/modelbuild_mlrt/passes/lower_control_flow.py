from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i1, i32
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from modelbuild_mlrt.dialects import mlrt, tf, tf_mlrt
from modelbuild_mlrt.functions import add_before, functions, new_function, symbol, symbol_name
from modelbuild_tf.toolkit import BRANCHES, IFS, LOOPS


@dataclass(frozen=True)
class LowerControlFlow(ModulePass):
    """Lowers the ops that the bytecode runs itself: calls, branches, loops and the resource array.

    "tf.If"(%c, %x)         =>      "mlrt.cond"("tf_mlrt.predicate"(%c), %x)
    "tf.Case"(%i, %x)       =>      "mlrt.case"("tf_mlrt.tensor_to_int32"(%i), %x)
    "tf.While"(%x)          =>      "mlrt.while"(call @"cond/tf_mlrt_predicate"(%x), %x)
    """

    name = "lower-control-flow"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        by_name = functions(op)
        for inner in list(op.walk()):
            if lowered := _lower(inner, by_name):
                Rewriter.replace_op(inner, lowered, lowered[-1].results[: len(inner.results)])


def _lower(op: Operation, by_name: dict[str, FuncOp]) -> list[Operation]:
    kind, attributes, types = tf.kind_of(op), op.attributes, op.result_types
    if kind == tf.GET_RESOURCE:
        return [tf_mlrt.GetResourceOp([], types, indices=attributes["indices"])]
    if kind == tf.SET_RESOURCE:
        return [tf_mlrt.SetResourceOp(op.operands, index=attributes["index"])]
    if tf.is_call(op):
        return [CallOp(symbol_name(attributes["f"]), op.operands, types)]
    if kind in IFS:
        test = tf_mlrt.PredicateOp(op.operands[:1], [i1])
        branches = {"a_true_fn": attributes["then_branch"], "b_false_fn": attributes["else_branch"]}
        return [test, mlrt.CondOp([*test.results, *op.operands[1:]], types, **branches)]
    if kind in BRANCHES:
        index = tf_mlrt.TensorToInt32Op(op.operands[:1], [i32])
        return [
            index,
            mlrt.CaseOp([*index.results, *op.operands[1:]], types, branches=attributes["branches"]),
        ]
    if op.dialect_name() == tf_mlrt.DIALECT.name and tf.COST in attributes:
        del attributes[tf.COST]
    if kind in LOOPS:
        predicate = _predicate(by_name[symbol_name(attributes["cond"])])
        step = _step(by_name[symbol_name(attributes["body"])], predicate)
        first = _call(predicate, op.operands)
        return [first, mlrt.WhileOp([*first.results, *op.operands], [*types, i1], body_fn=symbol(step))]
    return []


def _predicate(cond: FuncOp) -> FuncOp:
    """The condition, as a native bool."""
    block = Block(arg_types=cond.function_type.inputs)
    block.add_op(call := _call(cond, block.args))
    block.add_op(test := tf_mlrt.PredicateOp(call.results, [i1]))
    return add_before(cond, new_function(f"{cond.sym_name.data}/tf_mlrt_predicate", block, test.results))


def _step(step: FuncOp, predicate: FuncOp) -> FuncOp:
    """The body, and then the next condition."""
    block = Block(arg_types=step.function_type.inputs)
    block.add_op(call := _call(step, block.args))
    block.add_op(test := _call(predicate, call.results))
    results = [*call.results, *test.results]
    return add_before(step, new_function(f"{step.sym_name.data}/tf_mlrt_body", block, results))


def _call(function: FuncOp, arguments: Sequence[SSAValue]) -> CallOp:
    return CallOp(symbol(function), arguments, function.function_type.outputs.data)
