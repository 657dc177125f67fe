"""Folds per-channel scales and shifts into the convolution or matrix product before them.

    AddV2(Mul(Conv2D(x, w), scale), shift)      =>      BiasAdd(Conv2D(x, Mul(w, scale)), shift)

That is how Keras 3 writes batch norm, and Grappler fuses only the second form. It also computes the
new Mul, unless the weights are quantized: then loading does.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild_tf.toolkit import Graph, Node, Value, constant, with_inputs

_LAYERS = {"Conv2D": 4, "DepthwiseConv2dNative": 4, "MatMul": 2}
_BATCH_NORMS = {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}

#: `x * scale + shift`. Each is a scalar, or holds one number for each channel.
Affine = tuple[NDArray[Any], NDArray[Any]]


def fold_batch_norm(graph: Graph) -> Graph:
    for part in graph.graphs():
        nodes = part.nodes()
        users: defaultdict[Node, list[Node | None]] = defaultdict(list)
        for node in nodes:
            for value in node.inputs:
                users[value.node].append(node)
        for value in part.results:
            users[value.node].append(None)
        # Something uses more of these than their first output.
        with_statistics = {value.node for node in nodes for value in node.inputs if value.port}
        with_statistics |= {value.node for value in part.results if value.port}
        for node in nodes:
            if _is_foldable_layer(node):
                _fold(node, users, with_statistics)
    return graph


def _is_foldable_layer(node: Node) -> bool:
    if node.op not in _LAYERS or node.output.dtype != tf.float32 or not _has_channels_last(node):
        return False
    weights = node.inputs[1]
    # A constant, or the Cast and Mul that expand one.
    is_stored = weights.node.op in ("Const", "Cast", "Mul") and all(
        source.op in ("Const", "Cast", "Mul") for source in with_inputs([weights.node])
    )
    return is_stored and bool(weights.shape.is_fully_defined())


def _has_channels_last(node: Node) -> bool:
    return "data_format" not in node.attrs or node.attrs["data_format"].s == b"NHWC"


def _fold(layer: Node, users: dict[Node, list[Node | None]], with_statistics: set[Node]) -> None:
    weights, channel_shape = layer.inputs[1], _channel_shape(layer)
    channels = int(np.prod(channel_shape))
    scale, shift, last = np.ones(channels), np.zeros(channels), layer
    while len(users[last]) == 1 and (user := users[last][0]) and user not in with_statistics:
        if (step := _affine(user, last.output, _LAYERS[layer.op], channels)) is None:
            break
        # Scaling weights that other layers share would store them twice.
        if len(users[weights.node]) > 1 and np.any(step[0] != 1):
            break
        scale, shift, last = scale * step[0], shift * step[0] + step[1], user
    if last is layer:
        return
    add = "AddV2" if _may_be_grouped(layer) else "BiasAdd"
    if np.any(scale != 1):
        factor = constant(f"{layer.name}/scale", scale.astype(np.float32).reshape(channel_shape))
        layer.inputs[1] = Node.make(
            f"{layer.name}/scaled", "Mul", [weights, factor.output], T=tf.float32
        ).output
    bias = constant(f"{layer.name}/bias", shift.astype(np.float32))
    last.become(add, [layer.output, bias.output], T=tf.float32, _output_shapes=[layer.output.shape])


def _channel_shape(layer: Node) -> list[int]:
    """The shape in which one number for each output channel broadcasts against the weights."""
    shape = layer.inputs[1].shape.as_list()
    if layer.op == "MatMul" and layer.attrs["transpose_b"].b:
        return [shape[0], 1]
    return list(shape[-2:] if layer.op == "DepthwiseConv2dNative" else shape[-1:])


def _may_be_grouped(layer: Node) -> bool:
    """Grappler would fuse a BiasAdd into such a convolution, whose fused kernel then fails."""
    image, weights = layer.inputs
    return layer.op == "Conv2D" and (image.shape.rank != 4 or image.shape[3] != weights.shape[2])


def _affine(node: Node, source: Value, rank: int, channels: int) -> Affine | None:
    """What a node does to `source`, if that is to scale and shift each channel by a constant."""
    others = [value.node for value in node.inputs if value != source]
    if not others or any(other.op != "Const" or other.output.dtype != tf.float32 for other in others):
        return None
    arrays = [other.array.astype(np.float64) for other in others]
    if any(
        a.ndim > rank or a.size not in (1, channels) or a.shape[-1:] not in ((), (a.size,)) for a in arrays
    ):
        return None
    with np.errstate(all="ignore"):
        step = _coefficients(node, node.inputs[0] == source, [array.ravel() for array in arrays])
    return step if step and all(np.all(np.abs(part) < 1e18) for part in step) else None


def _coefficients(node: Node, source_is_first: bool, constants: list[NDArray[Any]]) -> Affine | None:
    one, zero, first = np.ones(()), np.zeros(()), constants[0]
    if node.op in ("Add", "AddV2") or (node.op == "BiasAdd" and source_is_first and _has_channels_last(node)):
        return one, first
    if node.op == "Sub":
        return (one, -first) if source_is_first else (-one, first)
    if node.op == "Mul":
        return first, zero
    if node.op == "RealDiv" and source_is_first:
        return 1 / first, zero
    if node.op in _BATCH_NORMS and _has_channels_last(node) and not node.attrs["is_training"].b:
        gamma, beta, mean, variance = constants
        scale = gamma / np.sqrt(variance + node.attrs["epsilon"].f)
        return scale, beta - mean * scale
    return None
