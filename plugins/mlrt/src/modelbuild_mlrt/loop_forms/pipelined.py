"""A loop as an `async_while`. Each step first says whether another follows, which can then start.

while i < n:                        func @step(%more, %i?, %i!, %total?, %total!):
    total = f(total, heavy(x[i]))       i = await %i?;  promise %i! = i + 1;  promise %more = i + 1 < n
    i += 1                              h = heavy(x[i])
                                        promise %total! = f(await %total?, h)
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from modelbuild_mlrt.analysis.costs import Costs
from modelbuild_mlrt.analysis.effects import Effect, Effects
from modelbuild_mlrt.analysis.loops import condition_and_body, invariants_of
from modelbuild_mlrt.analysis.streams import ONE_STREAM, THRESHOLD
from modelbuild_mlrt.dialects import mlrt, tf, tf_mlrt
from modelbuild_mlrt.functions import body, copy_body, new_function, symbol
from modelbuild_mlrt.loop_forms import FORM, PIPELINED

_LEAST_OVERLAP = 0.3


def pipelined(loop: Operation, module: ModuleOp, name: str) -> list[FuncOp]:
    """The function of one step and the form, or nothing if little of a step could overlap."""
    cond, step = condition_and_body(loop, module)
    is_flat = all(tf.has_kernel(op) or tf.is_constant(op) for op in (*body(cond), *body(step)))
    if not is_flat or Effects(module).of(loop) & ~Effect.READ:
        return []
    fixed = invariants_of(step)
    changing = [at for at in range(len(step.args)) if at not in fixed]
    function, costs = _step(cond, step, changing, fixed, f"{name}/step"), Costs(module)
    if overlap(function, costs) < _LEAST_OVERLAP * costs.of_function(step.sym_name.data):
        return []

    block = Block(arg_types=loop.operand_types)
    test_ops, test = copy_body(cond, block.args)
    operands = [*test, *(block.args[at] for at in (*changing, *fixed))]
    run = tf_mlrt.AsyncWhileOp(
        operands,
        [mlrt.FUTURE] * len(operands),
        body_fn=symbol(function),
        invariant_size=IntegerAttr(len(fixed), i32),
    )
    waits = {
        at: tf_mlrt.AwaitOp([future], [loop.results[at].type])
        for at, future in zip(changing, run.results[1:], strict=False)
    }
    block.add_ops([*test_ops, run, *waits.values()])
    results = [waits[value.index].tensor if value.index in waits else value for value in block.args]
    form = new_function(f"{name}/{PIPELINED}", block, results, visibility=None)
    form.attributes[FORM] = StringAttr(PIPELINED)
    for each in (function, form):
        each.attributes[THRESHOLD] = IntegerAttr(ONE_STREAM, i64)
    return [function, form]


def _step(cond: FuncOp, step: FuncOp, changing: list[int], fixed: list[int], name: str) -> FuncOp:
    ends = [mlrt.PROMISE, *[mlrt.FUTURE, mlrt.PROMISE] * len(changing)]
    block = Block(arg_types=[*ends, *(step.args[at].type for at in fixed)])
    futures, promises = block.args[1 : len(ends) : 2], block.args[2 : len(ends) : 2]
    waits = [
        tf_mlrt.AwaitOp([future], [step.args[at].type]) for future, at in zip(futures, changing, strict=True)
    ]
    values = dict[int, SSAValue](
        zip((*changing, *fixed), (*(w.tensor for w in waits), *block.args[len(ends) :]), strict=True)
    )
    ops, following = copy_body(step, [values[at] for at in range(len(step.args))])
    test_ops, test = copy_body(cond, following)
    more = tf_mlrt.PromiseOp([block.args[0], *test])
    passes = [
        tf_mlrt.PromiseOp([promise, following[at]]) for promise, at in zip(promises, changing, strict=True)
    ]
    block.add_ops(_schedule([*waits, *ops, *test_ops], more, passes))
    return new_function(name, block, [])


def overlap(step: FuncOp, costs: Costs) -> int:
    """How much of a step's work can run beside the step before."""
    elapsed, times = 0, {}
    for op in body(step):
        elapsed += costs.of(op) if tf.kind_of(op) else 0
        if isinstance(op, tf_mlrt.AwaitOp | tf_mlrt.PromiseOp):
            times[op.operands[0]] = elapsed
    # The next step cannot pass a value on any sooner after this one did than this one held it for.
    futures = [argument for argument in step.args if argument.type == mlrt.FUTURE and argument in times]
    held = [times[step.args[future.index + 1]] - times[future] for future in futures]
    return elapsed - max([times[step.args[0]], *held])


def _schedule(ops: Sequence[Operation], more: Operation, passes: Sequence[Operation]) -> list[Operation]:
    """The condition comes first. Each value is waited for as late, and passed on as early, as can be."""
    before: dict[Operation, set[Operation]] = {}
    for op in (*ops, more, *passes):
        producers = (value.owner for value in op.operands if isinstance(value.owner, Operation))
        before[op] = {op}.union(*(before[each] for each in producers))
    order: dict[Operation, None] = {}

    def unawaited(op: Operation) -> int:
        return sum(isinstance(each, tf_mlrt.AwaitOp) and each not in order for each in before[op])

    def emit(goal: Operation) -> None:
        for op in sorted((op for op in before if op in before[goal] and op not in order), key=unawaited):
            order[op] = None
        order.update({each: None for each in passes if before[each] - {each} <= order.keys()})

    emit(more)
    while left := [each for each in passes if each not in order]:
        emit(min(left, key=unawaited))
    for op in reversed(ops):
        if op not in order:
            op.erase(safe_erase=False)
    return list(order)
