"""Computes before a loop what it would compute at each step, such as `shape(x)[0]`."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import get_effects

from modelbuild_mlrt.analysis.loops import condition_and_body, invariants_of, loops
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import body, terminator, update_type
from modelbuild_mlrt.loop_forms.building import with_more_operands


def hoist_from_conditions(module: ModuleOp) -> None:
    """Only from the condition, which always runs: an op of a body that never does must not fail."""
    for loop in loops(module):
        cond, step = condition_and_body(loop, module)
        outside = dict[SSAValue, SSAValue]({cond.args[at]: loop.operands[at] for at in invariants_of(step)})
        moved = []
        for op in body(cond):
            if get_effects(op) == set() and all(value in outside for value in op.operands):
                Rewriter.insert_op(op.clone(outside), InsertPoint.before(loop))
                moved.append(op)
        results = (value for op in moved if not tf.is_constant(op) for value in op.results)
        carried = [value for value in results if _is_used_beyond(value, moved)]
        for value in carried:
            value.replace_all_uses_with(cond.body.block.insert_arg(value.type, len(cond.args)))
            passed = step.body.block.insert_arg(value.type, len(step.args))
            terminator(step).operands = [*terminator(step).operands, passed]
        update_type(cond)
        update_type(step)
        with_more_operands(loop, [outside[value] for value in carried])


def _is_used_beyond(value: SSAValue, ops: list[Operation]) -> bool:
    return any(use.operation not in ops for use in value.uses)
