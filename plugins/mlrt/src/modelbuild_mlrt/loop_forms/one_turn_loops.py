"""Writes a branch as two loops of at most one turn. TensorFlow runs those without leaving its thread.

y = If(c, x)    =>    y = 0
                      while c:     y = then(x); stop
                      while not c: y = else(x); stop
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from modelbuild_mlrt.analysis.loops import BOOLEAN
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import add_before, copy_body, functions, new_function, symbol, symbol_name
from modelbuild_mlrt.loop_forms.building import add, add_constant, detached
from modelbuild_mlrt.translate.attributes import dtype_of, type_list
from modelbuild_tf.toolkit import IFS


def branches_to_loops(module: ModuleOp) -> None:
    # Inner branches come first.
    for branch in [op for op in module.walk() if tf.kind_of(op) in IFS]:
        test, *arguments = branch.operands
        dtypes = [dtype_of(result.type) for result in branch.results]
        if test.type != BOOLEAN or not all(dtype.is_numeric or dtype.is_bool for dtype in dtypes):
            continue
        block = Block()
        results: Sequence[SSAValue] = [
            add_constant(block, np.zeros((), each.as_numpy_dtype)) for each in dtypes
        ]
        for name, runs in (("then_branch", test), ("else_branch", add(block, "LogicalNot", [test], BOOLEAN))):
            side = functions(module)[symbol_name(branch.attributes[name])]
            block.add_op(loop := _one_turn(branch, side, [runs, *results, *arguments]))
            results = loop.results[1 : 1 + len(results)]
        Rewriter.replace_op(branch, detached(block), results)


def _one_turn(branch: Operation, side: FuncOp, operands: list[SSAValue]) -> Operation:
    types = [BOOLEAN, *branch.result_types, *branch.operand_types[1:]]
    block = Block(arg_types=types)
    cond = new_function(f"{side.sym_name.data}/runs", block, block.args[:1])
    block = Block(arg_types=types)
    arguments = block.args[1 + len(branch.results) :]
    ops, results = copy_body(side, arguments)
    block.add_ops(ops)
    body = new_function(
        f"{side.sym_name.data}/once", block, [add_constant(block, False), *results, *arguments]
    )
    names = {"cond": symbol(add_before(branch, cond)), "body": symbol(add_before(branch, body))}
    return tf.make(tf.kind_of(branch).replace("If", "While"), operands, types, T=type_list(types), **names)
