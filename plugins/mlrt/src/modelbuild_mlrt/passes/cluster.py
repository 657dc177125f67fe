from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from modelbuild_mlrt import bundle
from modelbuild_mlrt.analysis.costs import ESTIMATE, Costs
from modelbuild_mlrt.analysis.effects import EFFECT, Effect, Effects
from modelbuild_mlrt.analysis.streams import Stream, Streams
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import functions, outline, reachable
from modelbuild_mlrt.options import DEFAULT_COST_THRESHOLD
from modelbuild_mlrt.translate.attributes import type_list


@dataclass(frozen=True)
class Cluster(ModulePass):
    """Turns each straight-line run of kernels into one function, which TensorFlow runs in one dispatch.

    A run ends at control flow, at a write, and where heavy branches part or meet, so that they can
    become streams. Holding no write, a cluster that fails can be run again to find the node at fault.

        %a = "tf.MatMul"(%x, %w)    =>    %b = "tf.PartitionedCall"(%x, %w) {f = #tf_type.func<"cluster_0">}
        %b = "tf.Relu"(%a)
    """

    name = "cluster"

    #: The functions are named `<prefix>_<number>`.
    prefix: str = "cluster"
    accepts: Callable[[Operation], bool] = lambda op: True
    fewest_ops: int = 2
    function_attributes: Mapping[str, Attribute] = field(default_factory=dict)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        by_name, effects, costs = functions(op), Effects(op), Costs(op)
        # Initializers run once, which is cheaper than setting up a function.
        served = [name for name, function in by_name.items() if function.sym_visibility is None]
        served = [name for name in served if name not in bundle.INITIALIZERS]
        interpreted = reachable(op, served)
        runs = [
            run
            for name, function in by_name.items()
            if name in interpreted
            for run in self._runs(function, effects, costs)
            if len(run) >= self.fewest_ops
        ]
        for number, run in enumerate(runs):
            outline_cluster(run, f"{self.prefix}_{number}", effects, costs, self.function_attributes)

    def _runs(self, function: FuncOp, effects: Effects, costs: Costs) -> Iterator[list[Operation]]:
        streams = Streams(function, effects, costs.of, DEFAULT_COST_THRESHOLD)
        awaited = {earlier for op in streams.waits for earlier in streams.awaited_by(op)}
        starts = {stream.start for stream in streams.children}
        # What a stream takes from its ancestors must be complete before it starts.
        ends = awaited | starts
        runs: dict[Stream, list[Operation]] = {}
        for op in streams.waits:
            stream = streams.of[op]
            fits = tf.has_kernel(op) and EFFECT not in op.attributes and Effect.WRITE not in effects.of(op)
            fits = fits and self.accepts(op)
            if not fits or streams.awaited_by(op):
                yield runs.pop(stream, [])
            if fits:
                runs.setdefault(stream, []).append(op)
            if op in ends:
                yield runs.pop(stream, [])
        yield from runs.values()


def outline_cluster(
    run: list[Operation], name: str, effects: Effects, costs: Costs, attributes: Mapping[str, Attribute]
) -> Operation:
    """Move the ops to a function with these attributes, and return the call that takes their place."""
    cost = sum(map(costs.of, run))

    def call(function: FuncOp, inputs: list[SSAValue]) -> Operation:
        function.attributes.update(attributes)
        outputs = function.function_type.outputs.data
        return library_call(function.sym_name.data, inputs, outputs, effects.of_function(function), cost)

    return outline(run, name, _is_small_constant, call, InsertPoint.before(run[-1]))


def library_call(
    name: str,
    inputs: Sequence[SSAValue],
    outputs: Sequence[Attribute],
    effect: Effect,
    cost: int,
    kind: str = "PartitionedCall",
) -> Operation:
    return tf.make(
        kind,
        inputs,
        outputs,
        Tin=type_list(value.type for value in inputs),
        Tout=type_list(outputs),
        f=tf.LibraryFunction(StringAttr(name)),
        **{
            EFFECT: IntegerAttr(effect.value, i64),
            ESTIMATE: IntegerAttr(cost, i64),
            tf.NODE: StringAttr(name),
        },
    )


def _is_small_constant(op: object) -> bool:
    return tf.kind_of(op) == "Const"
