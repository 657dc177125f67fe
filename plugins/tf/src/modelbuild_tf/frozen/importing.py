"""From a loaded source to a frozen model: the order of the rewrites and repairs."""

from __future__ import annotations

from collections.abc import Callable

from modelbuild import BuildError
from modelbuild_formats import Repairs, listed
from modelbuild_tf.analysis.comparability import precision
from modelbuild_tf.frozen.assembly import assemble
from modelbuild_tf.frozen.model import FrozenModel
from modelbuild_tf.graph import Node, constant, placeholder
from modelbuild_tf.graph.reading import GraphReader
from modelbuild_tf.lowering.control_flow import upgrade_control_flow
from modelbuild_tf.lowering.inlining import inline_calls, inline_constant_branches
from modelbuild_tf.lowering.resources import embed_assets, embed_resources
from modelbuild_tf.lowering.shapes import infer_shapes
from modelbuild_tf.lowering.simplification import simplify
from modelbuild_tf.needs import Needs
from modelbuild_tf.program import EntryGraph, Program
from modelbuild_tf.repairs.augmentation import Augmentation
from modelbuild_tf.repairs.channels_first import ChannelsFirst
from modelbuild_tf.repairs.detection_stand_in import DetectionStandIn
from modelbuild_tf.repairs.float8 import Float8
from modelbuild_tf.repairs.float64 import Float64
from modelbuild_tf.repairs.idle_dropout import IdleDropout
from modelbuild_tf.repairs.idle_seed import IdleSeed
from modelbuild_tf.repairs.int8_matmul import Int8MatMul
from modelbuild_tf.repairs.mixed_float16 import MixedFloat16
from modelbuild_tf.repairs.pruning_masks import PruningMasks
from modelbuild_tf.repairs.static_batch import StaticBatch
from modelbuild_tf.repairs.tf1_variables import Tf1Variables
from modelbuild_tf.repairs.training_batch_norm import TrainingBatchNorm
from modelbuild_tf.sources.source import Entry, Source


def import_source(
    source: Source,
    needs: Needs,
    repairs: Repairs,
    upgrade_legacy: bool = True,
    edit: Callable[[Program], None] | None = None,
) -> FrozenModel:
    program, source_precision = read_program(source, needs, repairs, upgrade_legacy)
    if edit:
        edit(program)
    settle(program, needs, repairs)
    return assemble(program, source.details, source_precision, repairs.made)


def read_program(
    source: Source, needs: Needs, repairs: Repairs, upgrade_legacy: bool = True
) -> tuple[Program, str]:
    """The source's graphs, frozen and repaired, and the precision in which it computes."""
    resources: dict[str, Node] = {}
    program = Program([_read(source, entry, resources) for entry in source.entries])
    repairs.apply(Tf1Variables(), program)
    for graph in program.graphs:
        upgrade_control_flow(graph, upgrade_legacy)
        inline_calls(graph)
        # Before freezing, so that a branch for training does not make state of the weights.
        inline_constant_branches(graph)
    # Before tidying, which would hand the shapes of its zeros on.
    repairs.apply(DetectionStandIn(), program)
    embed_resources(program, source)
    _tidy(program)
    source_precision = precision(program.nodes())
    embed_assets(program, source)
    repairs.apply(Augmentation(), program)
    repairs.apply(PruningMasks(), program)
    repairs.apply(IdleDropout(), program)
    repairs.apply(IdleSeed(), program)
    repairs.apply(ChannelsFirst(), program)
    repairs.apply(TrainingBatchNorm(), program)
    if needs.float32:
        repairs.apply(Float8(), program)
        repairs.apply(Int8MatMul(), program)
        repairs.apply(MixedFloat16(source_precision), program)
        if (
            repairs.apply(Float64(keeps_ports=not needs.float32_ports), program)
            and source_precision == "float64"
        ):
            source_precision = "float32"
    return program, source_precision


def _read(source: Source, entry: Entry, resources: dict[str, Node]) -> EntryGraph:
    inputs = {
        name: placeholder(name, port.dtype, port.shape)
        if port.value is None
        else constant(name, port.value, port.dtype)
        for name, port in entry.inputs.items()
    }
    feeds = {entry.inputs[name].tensor: node.output for name, node in inputs.items()}
    graph = GraphReader(*source.graph(entry), resources).read(feeds, entry.outputs.values(), entry.targets)
    graph.arguments = [node for node in inputs.values() if node.op == "Placeholder"]
    if unfed := [
        node.name for node in graph.nodes() if node.op == "Placeholder" and node not in graph.arguments
    ]:
        raise BuildError(
            f"the signature `{entry.name}` needs the placeholder {listed(unfed)}, but has no such input",
            hint="save the model with that input, or leave this signature out of `source.signatures`",
            code="unsupported_signature",
        )
    return EntryGraph(entry, graph)


def settle(program: Program, needs: Needs, repairs: Repairs) -> None:
    """Tidy up after edits, pin the batch where that is needed, and give every tensor its shape."""
    _tidy(program)
    if needs.static_batch:
        stale = program.signatures
        repairs.apply(StaticBatch("this target needs static shapes"), stale)
    else:
        looping = [signature for signature in program.signatures if infer_shapes(signature.graph)]
        is_pinned = needs.static_loops and repairs.apply(StaticBatch("a loop needs it to be known"), looping)
        stale = looping if is_pinned else []
    for signature in stale:
        infer_shapes(signature.graph)


def _tidy(program: Program) -> None:
    for graph in program.graphs:
        simplify(graph)
        while inline_constant_branches(graph):
            simplify(graph)
