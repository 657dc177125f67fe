from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr, ModuleOp, StringAttr, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from modelbuild_mlrt.analysis.costs import Costs
from modelbuild_mlrt.analysis.effects import Effect, Effects
from modelbuild_mlrt.analysis.loops import (
    SCALAR,
    bounds_of,
    condition_and_body,
    counters_of,
    invariants_of,
    loops,
    scalar,
)
from modelbuild_mlrt.analysis.streams import ONE_STREAM, THRESHOLD
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import add_before, body, copy_body, new_function, symbol, terminator
from modelbuild_mlrt.options import DEFAULT_COST_THRESHOLD

#: What the names of the first loop's functions gain.
UNROLLED = "/unrolled"
_MOST_OPS = 64


@dataclass(frozen=True)
class UnrollLoops(ModulePass):
    """Makes a counted loop with a light body take several turns at once, which one cluster can then hold.

    Dispatching a cluster costs as much as a small RNN's step, and copies each list that it writes.

        while i < n: step()      =>      while i + 7 < n: step(); step(); ...
                                         while i < n: step()
    """

    name = "unroll-loops"

    turns: int = 8

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        effects, costs = Effects(op), Costs(op)
        for loop in loops(op):
            cond, step = condition_and_body(loop, op)
            if _is_light(step, effects, costs) and not effects.of_function(cond) and self._is_long(loop, op):
                unrolled = loop.clone()
                unrolled.attributes["cond"] = symbol(add_before(loop, self._last_turn_may_run(cond, step)))
                unrolled.attributes["body"] = symbol(add_before(loop, self._repeated(step)))
                Rewriter.insert_op(unrolled, InsertPoint.before(loop))
                for position in set(range(len(step.args))) - set(invariants_of(step)):
                    loop.operands[position] = unrolled.results[position]

    def _is_long(self, loop: Operation, module: ModuleOp) -> bool:
        """Whether it is counted, to a bound that is unknown or worth unrolling for."""
        cond, step = condition_and_body(loop, module)
        bounds = bounds_of(terminator(cond).operands[0], counters_of(step), invariants_of(step)) or []
        limits = [
            scalar(loop.operands[each.index] if isinstance(each, BlockArgument) else each) for each in bounds
        ]
        return bool(limits) and all(limit is None or limit >= 2 * self.turns for limit in limits)

    def _last_turn_may_run(self, cond: FuncOp, step: FuncOp) -> FuncOp:
        block = Block(arg_types=cond.function_type.inputs)
        ahead = tf.make(
            "Const",
            [],
            [SCALAR],
            dtype=i32,
            value=DenseIntOrFPElementsAttr.from_list(SCALAR, [self.turns - 1]),
        )
        block.add_op(ahead)
        values: list[SSAValue] = list(block.args)
        for position in counters_of(step):
            block.add_op(
                add := tf.make("AddV2", [values[position], *ahead.results], [values[position].type], T=i32)
            )
            values[position] = add.results[0]
        ops, results = copy_body(cond, values)
        block.add_ops(ops)
        return new_function(f"{cond.sym_name.data}{UNROLLED}", block, results)

    def _repeated(self, step: FuncOp) -> FuncOp:
        block = Block(arg_types=step.function_type.inputs)
        values: dict[SSAValue, SSAValue] = {}
        block.add_ops([op.clone(values) for op in body(step) if tf.is_constant(op)])
        carried: list[SSAValue] = list(block.args)
        for turn in range(self.turns):
            values.update(zip(step.args, carried, strict=True))
            for op in [op for op in body(step) if not tf.is_constant(op)]:
                block.add_op(copy := op.clone(values))
                copy.attributes[tf.NODE] = StringAttr(f"{tf.node_name(op)}.turn{turn}")
            carried = [values[value] for value in terminator(step).operands]
        function = new_function(f"{step.sym_name.data}{UNROLLED}", block, carried)
        function.attributes[THRESHOLD] = IntegerAttr(ONE_STREAM, i64)
        return function


def _is_light(step: FuncOp, effects: Effects, costs: Costs) -> bool:
    """Whether the body is one small cluster. Copies of a random op would all draw the same numbers."""
    ops = [op for op in body(step) if not tf.is_constant(op)]
    return (
        len(ops) <= _MOST_OPS
        and all(map(tf.has_kernel, ops))
        and not effects.of_function(step) & (Effect.WRITE | Effect.RANDOM)
        and sum(map(costs.of, ops)) < DEFAULT_COST_THRESHOLD
    )
