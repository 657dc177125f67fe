from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from modelbuild_mlrt.analysis.loops import condition_and_body, loops
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import add_before, copy_body, new_function, symbol
from modelbuild_mlrt.translate.attributes import type_list

#: What the names of a loop's functions gain.
ROTATED = "/rotated"


@dataclass(frozen=True)
class RotateLoops(ModulePass):
    """Moves a loop's condition to the end of its body, so that one cluster can hold a whole iteration.

    while cond(x): x = body(x)      =>      c = cond(x)
                                            while c: x = body(x); c = cond(x)
    """

    name = "rotate-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in loops(op):
            cond, step = condition_and_body(loop, op)
            first_test, first = copy_body(cond, loop.operands)
            types = [*step.function_type.inputs, first[0].type]

            block = Block(arg_types=types)
            step_ops, following = copy_body(step, block.args[:-1])
            test_ops, again = copy_body(cond, following)
            block.add_ops([*step_ops, *test_ops])
            new_step = new_function(f"{step.sym_name.data}{ROTATED}", block, [*following, *again])
            new_step.attributes.update(step.attributes)
            block = Block(arg_types=types)
            new_cond = new_function(f"{cond.sym_name.data}{ROTATED}", block, block.args[-1:])

            attributes = loop.attributes | {
                "T": type_list(types),
                "body": symbol(add_before(loop, new_step)),
                "cond": symbol(add_before(loop, new_cond)),
                "output_shapes": ArrayAttr([]),
            }
            operands, result_types = [*loop.operands, *first], [*loop.result_types, types[-1]]
            rotated = tf.make(tf.kind_of(loop), operands, result_types, **attributes)
            Rewriter.replace_op(loop, [*first_test, rotated], rotated.results[:-1])
