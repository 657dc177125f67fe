"""No CPU runtime has kernels for convolutions and pooling with `data_format="channels_first"`.

Before: x -> Conv2D(NCHW) -> Relu -> MaxPool(NCHW) -> y
After:  x -> Transpose -> Conv2D(NHWC) -> Relu -> MaxPool(NHWC) -> Transpose -> y
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from modelbuild_formats import Repair, counted
from modelbuild_tf.graph import Node, constant
from modelbuild_tf.graph.sessions import evaluate_with_shapes
from modelbuild_tf.lowering.layout import (
    as_channels_last,
    cancel_transposes,
    compute_last,
    reordered,
    to_last,
)
from modelbuild_tf.lowering.shapes import infer_shapes
from modelbuild_tf.program import Program

_PLAIN = (
    "AvgPool", "AvgPool3D", "BiasAdd", "Conv2D", "Conv3D", "DepthToSpace", "DepthwiseConv2dNative",
    "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "MaxPool", "MaxPool3D", "SpaceToDepth",
)  # fmt: skip
_TRANSPOSED = ("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
#: For each op, which input is the image, and which inputs have one number for each of its axes.
_INPUTS: dict[str, tuple[int, tuple[int, ...]]] = {
    **dict.fromkeys(_PLAIN, (0, ())),
    **dict.fromkeys(_TRANSPOSED, (2, (0,))),
    "MaxPoolV2": (0, (1, 2)),
}
_LAST = {b"NCHW": "NHWC", b"NCDHW": "NDHWC"}


def is_channels_first(op: str, attrs: Mapping[str, Any]) -> bool:
    return op in _INPUTS and "data_format" in attrs and attrs["data_format"].s in _LAST


class ChannelsFirst(Repair[Program, Node]):
    name = "channels_first"

    def find(self, program: Program) -> list[Node]:
        return [node for node in program.nodes() if is_channels_first(node.op, node.attrs)]

    def rewrite(self, program: Program, nodes: Sequence[Node]) -> str | None:
        for graph in program.graphs:
            infer_shapes(graph)
        # A bias is added at any rank, which must be known.
        ranked = [node for node in nodes if node.output.shape.rank]
        for node in filter(_is_dilation, program.nodes()):
            _turn_dilation(node, node.output.shape.rank)
        for node in ranked:
            _turn(node, node.output.shape.rank)
        for part in (part for graph in program.graphs for part in graph.graphs()):
            cancel_transposes(part)
        return f"computes {counted(len(ranked), 'op')} channels-last, between transposes" if ranked else None


def _turn(node: Node, rank: int) -> None:
    order, inputs = to_last(rank), list(node.inputs)
    image, vectors = _INPUTS[node.op]
    inputs[image] = as_channels_last(inputs[image], rank)
    for index in vectors:
        if inputs[index].shape != [2]:  # A transposed convolution may be given just a height and a width.
            inputs[index] = reordered(inputs[index], order)
    inner = compute_last(node, inputs, rank)
    inner.set(data_format=_LAST[inner.attrs["data_format"].s])
    for name in inner.attrs.keys() & {"strides", "ksize", "dilations", "explicit_paddings"}:
        numbers = inner.attrs[name].list.i
        each = len(numbers) // rank
        inner.set(**{name: [number for axis in order for number in numbers[axis * each : (axis + 1) * each]]})


def _is_dilation(node: Node) -> bool:
    """Whether it surrounds a dilated convolution, taking the channels for an axis with blocks of one."""
    if node.op not in ("SpaceToBatchND", "BatchToSpaceND"):
        return False
    blocks, margins = map(evaluate_with_shapes, node.inputs[1:])
    if blocks is None or margins is None:
        return False
    return bool(len(blocks) + 1 == node.output.shape.rank and blocks[0] == 1 and not margins[0].any())


def _turn_dilation(node: Node, rank: int) -> None:
    settings = ((value, evaluate_with_shapes(value)) for value in node.inputs[1:])
    spatial = [
        constant(value.node.name, known[1:], value.dtype).output
        for value, known in settings
        if known is not None
    ]
    compute_last(node, [as_channels_last(node.inputs[0], rank), *spatial], rank)
