"""A signature's graph as a `Flow`, from which the model's landmarks are found."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from modelbuild_formats.toolkit import Flow, Role, Step, Wire
from modelbuild_tf.graph import Graph, Node, Value
from modelbuild_tf.graph.ops import BRANCHES, LOOPS, through_identities
from modelbuild_tf.op_defs import names_detection
from modelbuild_tf.program import Program

_ALL, _NONE, _FIRST, _SECOND = slice(None), slice(0), slice(1), slice(1, 2)

#: Ops, with their role and the inputs that are its operands. The other inputs give sizes.
_TABLE: Sequence[tuple[Role, slice, str]] = (
    ("move", _ALL, "Cast Identity IdentityN Pack Select SelectV2 Snapshot StopGradient Unique Unpack"),
    ("move", _ALL, "TensorListFromTensor TensorListGetItem TensorListSetItem TensorListStack"),
    ("move", _FIRST, "BroadcastTo EnsureShape ExpandDims MirrorPad Pad PadV2 Reshape ReverseV2 Slice"),
    ("move", _FIRST, "SplitV Squeeze StridedSlice Tile Transpose"),
    ("move", _SECOND, "Fill Split"),
    ("move", slice(-1), "ConcatV2"),
    ("add", _ALL, "Add AddV2 BiasAdd"),
    ("subtract", _ALL, "Sub"),
    ("multiply", _ALL, "Mul"),
    ("divide", _ALL, "Div DivNoNan FloorDiv RealDiv"),
    ("negate", _ALL, "Neg"),
    ("abs", _ALL, "Abs"),
    ("square", _ALL, "Square"),
    ("sqrt", _ALL, "Sqrt"),
    ("extreme", _FIRST, "Max Min"),
    ("mean", _FIRST, "Mean"),
    ("sum", _FIRST, "Sum"),
    ("compare", _ALL, "Equal Greater GreaterEqual Less LessEqual NotEqual"),
    ("clamp", _ALL, "ClipByValue FloorMod Maximum Minimum Mod Relu Relu6"),
    ("weigh", _ALL, "BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D Conv3D DepthwiseConv2dNative MatMul"),
    ("opaque", _ALL, "BatchFunction XlaCallModule"),
    ("weigh", slice(2, 0, -1), "Conv2DBackpropInput"),
    ("saturate", _ALL, "Erf Exp Sigmoid Softmax Softsign Tanh"),
    ("choose", _FIRST, "ArgMax ArgMin"),
    ("sort", _FIRST, "TopKV2"),
    ("sort", slice(2), "NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5"),
    ("sort", slice(2), "CombinedNonMaxSuppression NonMaxSuppressionV2"),
    ("lookup", slice(2), "Gather GatherNd GatherV2"),
    ("lookup", _FIRST, "OneHot"),
    ("find", _SECOND, "LookupTableFindV2"),
    ("scatter", _FIRST, "InvertPermutation SparseToDense"),
    ("scatter", slice(1, None, -1), "TensorScatterUpdate"),
    ("segment", slice(1, None, -1), "SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum"),
    ("shape", _ALL, "Shape"),
    ("read", _NONE, "ReadVariableOp"),
    ("other", _NONE, "LinSpace Range"),
    ("branch", _ALL, " ".join(BRANCHES)),
    ("loop", _ALL, " ".join(LOOPS)),
)
_ROLES = {op: (role, operands) for role, operands, ops in _TABLE for op in ops.split()}
_BUILT_IN = {"Relu": (0,), "Relu6": (0, 6)}


def flows(program: Program) -> dict[str, Flow]:
    keys = {
        fill.inputs[0].node: fill.inputs[1].node
        for fill in program.initializers
        if fill.inputs[1].node.op == "Const"
    }
    return {signature.entry.name: _flow(signature.graph, keys) for signature in program.signatures}


def _flow(graph: Graph, keys: Mapping[Node, Node]) -> Flow:
    wire = functools.cache(_wire)
    steps = []
    for node in graph.nodes():
        if node.op in ("Const", "Placeholder"):
            continue
        role, chosen = _ROLES.get(node.op, ("other", _ALL))
        inputs = list(map(wire, node.inputs))
        operands = inputs[chosen]
        sizes = [each for each in inputs if each not in operands]
        steps.append(_completed(Step(role, operands, list(map(wire, node.outputs)), sizes), node, keys))
    return Flow([wire(node.output) for node in graph.arguments], steps, list(map(wire, graph.results)))


def _wire(value: Value) -> Wire:
    shape, origin = value.shape, through_identities(value).node
    constant = (lambda: origin.array) if origin.op == "Const" else None
    return Wire(value.dtype.name, None if shape.rank is None else tuple(shape), constant)


def _completed(step: Step, node: Node, keys: Mapping[Node, Node]) -> Step:
    """Add what the op's attributes and constant inputs say."""
    if step.role == "loop":
        return replace(step, bodies=[_flow(node.bodies[name][0], keys) for name in ("cond", "body")])
    if step.role == "branch":
        return replace(step, bodies=[_flow(body, keys) for body in node.graphs])
    if step.role in ("lookup", "scatter"):
        return replace(step, extent=_extent(step, node))
    if step.role == "find" and (table := keys.get(through_identities(node.inputs[0]).node)):
        return replace(step, constants=_texts(table.array.ravel().tolist()))
    if any(names_detection(body.attrs) for body in node.graphs):
        return replace(step, role="sort")
    if node.op == "Einsum" and step.operands[1:]:
        return replace(step, role="weigh")
    if node.op == "Bucketize":
        return replace(step, role="compare", constants=list(node.attrs["boundaries"].list.f))
    if node.op == "Cast" and step.results[0].dtype == "bool":
        return replace(step, role="compare", constants=(0,))
    return replace(step, constants=_BUILT_IN.get(node.op, ()))


def _extent(step: Step, node: Node) -> Sequence[int | None]:
    """The sizes of the axes that the op's indices are for."""
    if node.op == "OneHot":
        return _numbers(step.sizes[0])
    if node.op in ("InvertPermutation", "SparseToDense"):
        return step.results[0].shape or ()
    table, indices = step.operands if step.role == "lookup" else step.operands[::-1]
    if node.op in ("GatherNd", "TensorScatterUpdate"):
        return table.shape[: indices.shape[-1] or 0] if table.shape and indices.shape else ()
    axes = _numbers(step.sizes[0]) if step.sizes else [0]
    return [table.shape[axis] for axis in axes] if table.shape else ()


def _numbers(wire: Wire) -> list[int]:
    array = wire.constant() if wire.constant else None
    return [] if array is None else array.ravel().tolist()


def _texts(keys: Sequence[Any]) -> list[Any]:
    return [key.decode(errors="replace") if isinstance(key, bytes) else key for key in keys]
