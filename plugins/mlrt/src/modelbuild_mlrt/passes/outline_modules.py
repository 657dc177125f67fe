from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from modelbuild_mlrt.analysis.costs import Costs
from modelbuild_mlrt.analysis.effects import Effects
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.passes.cluster import outline_cluster


@dataclass(frozen=True)
class OutlineModules(ModulePass):
    """Moves each StableHLO module to the library. The bytecode would hold it as text, thrice the size.

    "tf.XlaCallModule"(%x) {__op_key = 3}    =>    "tf.PartitionedCall"(%x) {__op_key = 3, f = "module_0"}
    """

    name = "outline-modules"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        effects, costs = Effects(op), Costs(op)
        for number, inner in enumerate([each for each in op.walk() if tf.kind_of(each) == "XlaCallModule"]):
            key = inner.attributes[tf.KEY]
            outline_cluster([inner], f"module_{number}", effects, costs, {}).attributes[tf.KEY] = key
