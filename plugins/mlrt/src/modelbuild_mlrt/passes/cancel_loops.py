from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from modelbuild_mlrt.analysis.loops import body_name
from modelbuild_mlrt.dialects import tf_mlrt
from modelbuild_mlrt.functions import functions


@dataclass(frozen=True)
class CancelLoops(ModulePass):
    """Starts each turn of a loop by asking whether the call was cancelled, so that any loop can be stopped.

    func @body(%x) { ... }      =>      func @body(%x) { "tf_mlrt.cancel"() ... }
    """

    name = "cancel-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        bodies = {body_name(inner) for inner in op.walk()}
        for name, function in functions(op).items():
            if name in bodies:
                Rewriter.insert_op(tf_mlrt.CancelOp(), InsertPoint.at_start(function.body.block))
