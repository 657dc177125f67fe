"""A loop as one function of the library, which TensorFlow runs from its first step to its last."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    ModuleOp,
    StringAttr,
    i32,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from modelbuild_mlrt.analysis.costs import Costs
from modelbuild_mlrt.analysis.effects import Effect, Effects
from modelbuild_mlrt.analysis.loops import BOOLEAN, SCALAR, condition_and_body, counters_of, loops
from modelbuild_mlrt.backend_compilers import BackendCompiler
from modelbuild_mlrt.dialects import new_context, tf, tf_mlrt
from modelbuild_mlrt.functions import (
    add_before,
    callees,
    copy_body,
    functions,
    integer,
    items,
    new_function,
    reachable,
    symbol,
    symbol_name,
    terminator,
    update_type,
)
from modelbuild_mlrt.loop_forms import FORM, VECTORIZED, WHOLE
from modelbuild_mlrt.loop_forms.building import add, add_integers, detached, element_of, with_more_operands
from modelbuild_mlrt.loop_forms.invariants import hoist_from_conditions
from modelbuild_mlrt.loop_forms.one_turn_loops import branches_to_loops
from modelbuild_mlrt.loop_forms.selects import branches_to_selects
from modelbuild_mlrt.loop_forms.vectorized import vectorize
from modelbuild_mlrt.passes.canonicalize import Canonicalize
from modelbuild_mlrt.passes.cluster import library_call
from modelbuild_mlrt.passes.remove_dead_symbols import RemoveDeadSymbols
from modelbuild_mlrt.tf_internals import FunctionDef
from modelbuild_mlrt.translate.attributes import type_list
from modelbuild_mlrt.translate.to_library import MUST_COMPILE, ORIGINAL_NAME, export_functions
from modelbuild_tf.toolkit import BRANCHES, LOOPS


@dataclass(frozen=True)
class Whole:
    form: FuncOp
    library: Mapping[str, FunctionDef]
    is_for_xla: bool


def whole(loop: Operation, module: ModuleOp, name: str, compiler: BackendCompiler) -> Whole | None:
    """None if the compiler does not take the loop. The library's function also gives the number of steps."""
    alone, entry = _in_its_own_module(loop, module, name)
    if any(tf.kind_of(op) == "BatchFunction" for op in alone.walk()):
        return None
    hoist_from_conditions(alone)
    branches_to_selects(alone)
    for inner in [op for op in alone.walk() if isinstance(op, tf_mlrt.MapFnOp)]:
        step = functions(alone)[symbol_name(inner.body_fn)]
        if not vectorize(inner, step, Effects(alone)):
            _map_fn_to_while(inner, step)
    for each in (RemoveDeadSymbols(), Canonicalize()):
        each.apply(new_context(), alone)
    kind = WHOLE if any(tf.kind_of(op) in LOOPS for op in entry.body.ops) else VECTORIZED
    reads = _pass_resources(alone)
    if not compiler.take_loop(alone, entry):
        return None

    effect, is_for_xla = Effects(module).of(loop), MUST_COMPILE in entry.attributes
    if not is_for_xla:
        _make_cancellable(alone)
        branches_to_loops(alone)
        RemoveDeadSymbols().apply(new_context(), alone)
    for number, function in enumerate(functions(alone).values()):
        function.attributes[ORIGINAL_NAME] = StringAttr(name if function is entry else f"{name}_{number}")
    library = export_functions(alone, [])

    block = Block(arg_types=loop.operand_types)
    block.add_ops(reads)
    operands, outputs = [*block.args, *(read.results[0] for read in reads)], entry.function_type.outputs.data
    # A plain call stays on the runtime's thread, which a branch would leave each time, and may be repeated.
    is_plain = Effect.WRITE not in effect and not any(tf.kind_of(op) in BRANCHES for op in alone.walk())
    call_kind = "PartitionedCall" if is_plain else "StatefulPartitionedCall"
    call = library_call(name, operands, outputs, effect, Costs(module).of(loop), call_kind)
    block.add_op(call)
    form = new_function(f"{name}/{kind}", block, call.results[:-1])
    form.attributes[FORM] = StringAttr(kind)
    return Whole(form, library, is_for_xla)


def _in_its_own_module(loop: Operation, module: ModuleOp, name: str) -> tuple[ModuleOp, FuncOp]:
    """Copies of the functions that it uses, and a public one that runs it and then counts its steps."""
    block = Block(arg_types=loop.operand_types)
    block.add_op(copy := loop.clone())
    copy.operands = block.args
    if isinstance(loop, tf_mlrt.MapFnOp):
        steps: SSAValue = block.args[0]
    else:
        step = condition_and_body(loop, module)[1]
        counters = [at for at in counters_of(step) if step.args[at].type == SCALAR]
        ends = [copy.results[counters[0]], block.args[counters[0]]] if counters else None
        steps = add(block, "Sub", ends, SCALAR, T=i32) if ends else add_integers(block, 0)
    used = reachable(module, list(callees(loop)))
    entry = new_function(f"{name}/entry", block, [*copy.results, steps], visibility=None)
    return ModuleOp([*(each.clone() for key, each in functions(module).items() if key in used), entry]), entry


def _map_fn_to_while(loop: tf_mlrt.MapFnOp, step: FuncOp) -> None:
    """`map_fn` is a kernel of the bytecode only."""
    types, count = [SCALAR, *loop.operand_types], len(loop.lists)
    block = Block(arg_types=types)
    cond = new_function(
        f"{step.sym_name.data}/cond", block, [add(block, "Less", block.args[:2], BOOLEAN, T=i32)]
    )

    block = Block(arg_types=types)
    index, limit, *arguments = block.args
    ops, elements = copy_body(step, [index, *arguments[count:]])
    block.add_ops(ops)
    lists = [
        add(block, "TensorListSetItem", [each, index, element], each.type, element_dtype=element_of(element))
        for each, element in zip(arguments, elements, strict=False)
    ]
    following = add(block, "AddV2", [index, add_integers(block, 1)], SCALAR, T=i32)
    body = new_function(f"{step.sym_name.data}/body", block, [following, limit, *lists, *arguments[count:]])

    zero = add_integers(block := Block(), 0)
    names = {"cond": symbol(add_before(loop, cond)), "body": symbol(add_before(loop, body))}
    counted = tf.make("While", [zero, *loop.operands], types, T=type_list(types), **names)
    Rewriter.replace_op(loop, [*detached(block), counted], counted.results[2 : 2 + count])


def _pass_resources(module: ModuleOp) -> list[Operation]:
    """Only the bytecode can read the resource array, so every function takes what any reads as arguments."""
    reads = [op for op in module.walk() if tf.kind_of(op) == tf.GET_RESOURCE]
    slots = {_slot(read): read.results[0].type for read in reads}
    bodies = {symbol_name(loop.attributes["body"]) for loop in loops(module)}
    for name, function in functions(module).items():
        block = function.body.block
        passed = {slot: block.insert_arg(kind, len(block.args)) for slot, kind in slots.items()}
        for op in list(block.ops):
            if tf.kind_of(op) == tf.GET_RESOURCE:
                Rewriter.replace_op(op, [], [passed[_slot(op)]])
            elif any(callees(op)):
                with_more_operands(op, list(passed.values()))
        if name in bodies:
            terminator(function).operands = [*terminator(function).operands, *passed.values()]
        update_type(function)
    return [tf.get_resource(slot, kind) for slot, kind in slots.items()]


def _slot(read: Operation) -> int:
    (index,) = items(read.attributes["indices"])
    return integer(index)


def _make_cancellable(module: ModuleOp) -> None:
    """A LoopCond passes its input on, and fails once the call is cancelled."""
    for cond in {condition_and_body(loop, module)[0] for loop in loops(module)}:
        end = terminator(cond)
        if end.operands[0].type == BOOLEAN:
            Rewriter.insert_op(check := tf.make("LoopCond", end.operands, [BOOLEAN]), InsertPoint.before(end))
            end.operands = check.results
