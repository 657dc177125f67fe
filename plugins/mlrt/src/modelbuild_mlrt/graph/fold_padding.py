"""Lets a convolution pad its own input, which saves a copy of the image.

    Conv2D(Pad(x), w, padding=VALID)      =>      Conv2D(x, w, padding=SAME)

Models ported from PyTorch, and Keras's MobileNets, pad this way. It applies where the amounts are SAME's.
"""

from __future__ import annotations

from modelbuild_tf.toolkit import Graph, Node


def fold_padding(graph: Graph) -> Graph:
    for layer in [node for node in graph.walk() if node.op in ("Conv2D", "DepthwiseConv2dNative")]:
        pad = layer.inputs[0].node
        is_padded = pad.op == "Pad" and pad.inputs[1].node.op == "Const"
        if is_padded and pad.inputs[1].node.array.tolist() == _same_padding(layer, pad):
            layer.inputs[0] = pad.inputs[0]
            layer.set(padding="SAME")
    return graph


def _same_padding(layer: Node, pad: Node) -> list[list[int]] | None:
    """What SAME would add before and after each axis of the unpadded image, if that is known."""
    image, weights, attrs = pad.inputs[0].shape, layer.inputs[1].shape, layer.attrs
    is_plain = attrs["data_format"].s == b"NHWC" and set(attrs["dilations"].list.i) == {1}
    if attrs["padding"].s != b"VALID" or not is_plain or image.rank != 4 or not weights.is_fully_defined():
        return None
    amounts = []
    for size, window, stride in zip(image[1:3], weights[:2], attrs["strides"].list.i[1:3], strict=True):
        if size is None and stride != 1:
            return None
        total = max(0, window - ((size or 0) % stride or stride))
        amounts.append([total // 2, total - total // 2])
    return [[0, 0], *amounts, [0, 0]]
