"""Computing channels-last between transposes, and moving those transposes until they cancel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from modelbuild_tf.graph import Graph, Node, Value, constant
from modelbuild_tf.graph.nodes import SHAPES
from modelbuild_tf.graph.ops import through_identities
from modelbuild_tf.graph.sessions import evaluate

_ELEMENTWISE = {
    "Abs", "Add", "AddN", "AddV2", "Cast", "Elu", "Erf", "Erfc", "Exp", "LeakyRelu", "Log", "Maximum",
    "Minimum", "Mul", "Neg", "Pow", "RealDiv", "Relu", "Relu6", "Rsqrt", "Selu", "Sigmoid", "Softplus",
    "Softsign", "Sqrt", "Square", "SquaredDifference", "Sub", "Tanh",
}  # fmt: skip


def to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def to_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def transposed(value: Value, order: Sequence[int]) -> Value:
    name = f"{value.node.name}/transposed"
    inputs = [value, constant(f"{name}/order", order, tf.int32).output]
    return Node.make(
        name, "Transpose", inputs, T=value.dtype, _output_shapes=[_permuted(value, order)]
    ).output


def as_channels_last(image: Value, rank: int) -> Value:
    """A 1D op is a 2D one after an ExpandDims. The transpose goes before that, where it can cancel."""
    node = image.node
    if node.op != "ExpandDims" or rank < 4 or (axis := evaluate(node.inputs[1])) is None or axis % rank < 2:
        return transposed(image, to_last(rank))
    inputs = [
        transposed(node.inputs[0], to_last(rank - 1)),
        constant(f"{node.name}/axis", axis.item() % rank - 1).output,
    ]
    shape = _permuted(image, to_last(rank))
    return Node.make(node.name, "ExpandDims", inputs, T=image.dtype, _output_shapes=[shape]).output


def reordered(vector: Value, order: Sequence[int]) -> Value:
    """A shape or a list of strides in another order, written so that shape inference follows it."""
    name, dtype = f"{vector.node.name}/reordered", vector.dtype
    if vector.node.op == "Const":
        return constant(name, vector.node.array[list(order)], dtype).output
    items = vector.node.inputs
    if vector.node.op != "Pack":
        items = Node.make(f"{name}/items", "Unpack", [vector], T=dtype, num=len(order)).outputs
    return Node.make(name, "Pack", [items[index] for index in order], T=dtype, N=len(order)).output


def compute_last(node: Node, inputs: Sequence[Value], rank: int) -> Node:
    """Make `node` transpose the result of a copy that takes these inputs. Returns the copy."""
    inner = node.copy()
    inner.inputs = list(inputs)
    inner.set(**{SHAPES: [_permuted(node.output, to_last(rank)), *(each.shape for each in node.outputs[1:])]})
    node.forward(transposed(inner.output, to_first(rank)), *inner.outputs[1:])
    return inner


def cancel_transposes(graph: Graph) -> None:
    """Move each transpose to channels-first past the ops that take either layout."""
    for node in graph.nodes():
        given = [_channels_last(value) for value in node.inputs]
        if not (first := next(filter(None, given), None)) or (rank := first.shape.rank) is None:
            continue
        if node.op == "Transpose" and _order(node) == to_last(rank):
            node.forward(first)
        elif node.op == "Shape":
            inner = node.copy()
            inner.inputs = [first]
            node.forward(reordered(inner.output, to_first(rank)))
        elif node.op == "Squeeze" and (axes := [axis % rank for axis in node.attrs["squeeze_dims"].list.i]):
            if min(axes) >= 2 and rank - len(axes) > 2:
                compute_last(node, [first], rank - len(axes)).set(squeeze_dims=[axis - 1 for axis in axes])
        elif node.op in ("Max", "Mean", "Sum") and _reduces_space(node, rank):
            inputs = [
                first,
                constant(f"{node.name}/axes", list(range(1, rank - 1)), node.inputs[1].dtype).output,
            ]
            if node.attrs["keep_dims"].b:
                compute_last(node, inputs, rank)
            else:
                node.inputs = inputs
        elif turned := _inputs_for_last(node, given, rank):
            compute_last(node, turned, rank)


def _reduces_space(node: Node, rank: int) -> bool:
    """As global pooling does."""
    axes = evaluate(node.inputs[1])
    return axes is not None and sorted(axes.reshape(-1) % rank) == list(range(2, rank))


def _inputs_for_last(node: Node, given: list[Value | None], rank: int) -> list[Value] | None:
    """The inputs with which a node gives its result channels-last, if there are such."""
    if node.op in _ELEMENTWISE:
        given = [last or _constant_last(value, rank) for last, value in zip(given, node.inputs, strict=True)]
    elif node.op == "ConcatV2" and (axis := evaluate(node.inputs[-1])) is not None:
        given[-1] = constant(f"{node.name}/axis", to_first(rank)[int(axis)], node.inputs[-1].dtype).output
    elif node.op in ("Pad", "MirrorPad") and node.inputs[1].node.op == "Const":
        given[1] = reordered(node.inputs[1], to_last(rank))
    else:
        return None
    inputs = [value for value in given if value and value.shape.rank in (0, 2, rank)]
    return inputs if len(inputs) == len(given) else None


def _channels_last(value: Value) -> Value | None:
    """The tensor that this one is the channels-first form of."""
    node = through_identities(value).node
    order = _order(node) if node.op == "Transpose" else None
    return node.inputs[0] if order and len(order) > 2 and order == to_first(len(order)) else None


def _constant_last(value: Value, rank: int) -> Value | None:
    if (array := evaluate(value)) is None or array.ndim > rank:
        return None
    if array.ndim:
        array = np.reshape(array, (1,) * (rank - array.ndim) + array.shape).transpose(to_last(rank))
    return constant(f"{value.node.name}/transposed", array, value.dtype).output


def _order(transpose: Node) -> list[int] | None:
    order = transpose.inputs[1].node
    return list(order.array) if order.op == "Const" else None


def _permuted(value: Value, order: Sequence[int]) -> tf.TensorShape:
    shape = value.shape.with_rank(len(order))
    return tf.TensorShape([shape[axis] for axis in order])
