from __future__ import annotations

from dataclasses import dataclass

from google.protobuf import text_format
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from modelbuild_mlrt.dialects import mlrt, tf_mlrt
from modelbuild_mlrt.functions import body, functions, symbol_name
from modelbuild_mlrt.tf_internals import NodeDef, op_def


@dataclass(frozen=True)
class AsyncOps(ModulePass):
    """Runs a stream of one op as that op, which saves a function, a handle and the wait for it.

    The op may have no state, since nothing waits for it but the users of its results.

        "mlrt.async"(%x, %promise) {callee = @f}    =>    %future = "tf_mlrt.async_executeop"(%x)
        func @f: promise(executeop(%x))                   "tf_mlrt.promise_future"(%promise, %future)
    """

    name = "async-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        by_name = functions(op)
        for launch in [inner for inner in op.walk() if isinstance(inner, mlrt.AsyncOp)]:
            if _is_one_op(stream := by_name[symbol_name(launch.callee)]):
                for wait in [use.operation for use in launch.handle.uses]:
                    Rewriter.erase_op(wait)
                Rewriter.replace_op(launch, _without_stream(stream, launch), [None])


def _is_one_op(stream: FuncOp) -> bool:
    ops = [op for op in body(stream) if not isinstance(op, tf_mlrt.ConstOp | tf_mlrt.GetResourceOp)]
    if len(ops) < 2 or not isinstance(execute := ops[0], tf_mlrt.ExecuteOp):
        return False
    only_promises = all(isinstance(op, tf_mlrt.PromiseOp) and op.tensor.owner is execute for op in ops[1:])
    return only_promises and not op_def(text_format.Parse(execute.node_def.data, NodeDef()).op).is_stateful


def _without_stream(stream: FuncOp, launch: mlrt.AsyncOp) -> list[Operation]:
    values = dict[SSAValue, SSAValue](zip(stream.args, launch.operands, strict=True))
    ops: list[Operation] = []
    for op in body(stream):
        operands = [values[value] for value in op.operands]
        if isinstance(op, tf_mlrt.ExecuteOp):
            ops.append(tf_mlrt.AsyncExecuteOp(operands, [mlrt.FUTURE] * len(op.results), **op.attributes))
        else:
            ops.append(tf_mlrt.PromiseFutureOp(operands) if isinstance(op, tf_mlrt.PromiseOp) else op.clone())
        values.update(zip(op.results, ops[-1].results, strict=True))
    return ops
