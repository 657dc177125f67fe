from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32
from xdsl.passes import ModulePass

from modelbuild_mlrt.dialects import tf


@dataclass(frozen=True)
class AssignOpKeys(ModulePass):
    """Numbers the ops that TensorFlow has kernels for, from 0 in the module's order.

    Kernels and recorded costs are found by these keys. Constants get none, since they run no kernel
    and would leave gaps.

        "tf.AddV2"(%a, %b)      =>      "tf.AddV2"(%a, %b) {__op_key = 0 : i32}
    """

    name = "assign-op-keys"

    first: int = 0

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        executed = (inner for inner in op.walk() if tf.has_kernel(inner) and not tf.is_constant(inner))
        for key, inner in enumerate(executed, self.first):
            inner.attributes[tf.KEY] = IntegerAttr(key, i32)
