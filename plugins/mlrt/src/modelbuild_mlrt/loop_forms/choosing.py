"""Puts in each loop's place the form that suits what its steps cost, if any does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from modelbuild_mlrt.analysis.costs import Costs
from modelbuild_mlrt.analysis.effects import EFFECT, Effect, Effects
from modelbuild_mlrt.analysis.loops import body_name
from modelbuild_mlrt.dialects import new_context, tf
from modelbuild_mlrt.functions import body, functions, integer, reachable, symbol
from modelbuild_mlrt.loop_forms import FORM, PIPELINED, REPLACES, STEP_COST
from modelbuild_mlrt.loop_forms.pipelined import overlap
from modelbuild_mlrt.options import TINY_STEP
from modelbuild_mlrt.passes.remove_dead_symbols import RemoveDeadSymbols
from modelbuild_mlrt.passes.rotate_loops import ROTATED
from modelbuild_mlrt.passes.unroll_loops import UNROLLED, UnrollLoops
from modelbuild_mlrt.recorded_costs import RecordedCosts


@dataclass(frozen=True)
class Choice:
    """What the report says of a loop."""

    body: str
    #: `stepwise` if it stays in the bytecode as it is.
    form: str
    #: Of a loop that is one op: that op's key. Its last result is the number of steps that it took.
    key: int | None = None


def choose_forms(
    module: ModuleOp, offered: ModuleOp, recorded: RecordedCosts, threshold: int | None
) -> list[Choice]:
    """`offered` is used up. `threshold` is the least work that is worth a thread, if streams are on."""
    forms: dict[str, list[FuncOp]] = {}
    for function in functions(offered).values():
        module.body.block.add_op(offered.body.block.detach_op(function))
        if REPLACES in function.attributes:
            forms.setdefault(_text(function, REPLACES), []).append(function)
    chosen = {name: _choose(module, name, each, recorded, threshold) for name, each in forms.items()}
    effects, choices = Effects(module), {}
    for loop in [op for op in module.walk() if body_name(op)]:
        name = body_name(loop).removesuffix(ROTATED)
        if name.endswith(UNROLLED):
            # The loop after it, which takes the turns that are left, can take them all.
            if chosen.get(name.removesuffix(UNROLLED)):
                Rewriter.replace_op(loop, [], loop.operands)
        elif (owner := loop.parent_op()) and FORM not in owner.attributes:
            choices[_replace(loop, name, chosen.get(name), effects)] = owner
    if any(chosen.values()):
        _erase_idle_clusters(module, effects)
    RemoveDeadSymbols().apply(new_context(), module)
    return [choice for choice, owner in choices.items() if owner.parent is not None]


def _step_cost(module: ModuleOp, name: str, forms: list[FuncOp], recorded: RecordedCosts) -> int:
    """As recorded for whichever form was running, or else as estimated."""
    whole, *others = forms
    if (key := _key(whole)) in recorded.steps:
        return recorded.steps[key]
    by_name, costs = functions(module), Costs(module, recorded.ops)
    turns: Mapping[str, int] = {
        name + UNROLLED + ROTATED: UnrollLoops.turns,
        **dict.fromkeys([name + ROTATED, name, *(body_name(op) for each in others for op in body(each))], 1),
    }
    for step in filter(by_name.__contains__, turns):
        ops = (op for each in reachable(module, [step]) for op in body(by_name[each]))
        if any(tf.KEY in op.attributes and integer(op.attributes[tf.KEY]) in recorded.ops for op in ops):
            return costs.of_function(step) // turns[step]
    return integer(whole.attributes[STEP_COST])


def _choose(
    module: ModuleOp, name: str, forms: list[FuncOp], recorded: RecordedCosts, threshold: int | None
) -> FuncOp | None:
    whole, *pipelined = forms
    if _step_cost(module, name, forms, recorded) < TINY_STEP:
        return whole
    for form in pipelined:
        (step,) = (functions(module)[each] for each in map(body_name, body(form)) if each)
        if threshold is not None and overlap(step, Costs(module, recorded.ops)) >= threshold:
            return form
    return None


def _replace(loop: Operation, name: str, form: FuncOp | None, effects: Effects) -> Choice:
    if form is None:
        return Choice(name, "stepwise")
    # A rotated loop also carries its condition, which nothing else uses.
    operands, results = loop.operands[: len(form.args)], form.function_type.outputs.data
    attributes = {"f": symbol(form), EFFECT: IntegerAttr(effects.of(loop).value, i64)}
    call = tf.make("PartitionedCall", operands, results, **attributes)
    Rewriter.replace_op(loop, call, [*call.results, *[None] * (len(loop.results) - len(results))])
    kind = _text(form, FORM)
    return Choice(name, kind, None if kind == PIPELINED else _key(form))


def _erase_idle_clusters(module: ModuleOp, effects: Effects) -> None:
    """Such as the first test of a loop that is gone."""
    for op in reversed(list(module.walk())):
        is_idle = EFFECT in op.attributes and all(result.first_use is None for result in op.results)
        if is_idle and not effects.of(op) & (Effect.WRITE | Effect.CHECK):
            Rewriter.erase_op(op)


def _key(whole: FuncOp) -> int:
    return integer(body(whole)[-1].attributes[tf.KEY])


def _text(function: FuncOp, attribute: str) -> str:
    return tf.bytes_of(function.attributes[attribute]).decode()
