"""Shape inference that also follows loops, branches and the elements of tensor lists.

TensorFlow's shape functions do the work, on a scratch copy of each node.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_tf.errors import cause
from modelbuild_tf.graph import Graph, Node, Value, constant
from modelbuild_tf.graph.nodes import SHAPES
from modelbuild_tf.graph.ops import BRANCHES, CALLS, LOOPS, operands

_LARGEST_SHAPE_CONSTANT = 256
_EMPTY_LISTS = {"TensorListReserve", "EmptyTensorList"}
#: Which input of an op gives the shape of its list's elements.
_ELEMENT_SHAPE_INPUT = {
    **dict.fromkeys(_EMPTY_LISTS, 0),
    **dict.fromkeys(["TensorListFromTensor", "TensorListStack", "TensorListPopBack"], 1),
    **dict.fromkeys(["TensorListGetItem", "TensorListGather"], 2),
}


@dataclass
class _List:
    """What is known of a tensor list, wherever it is passed."""

    length: int | None = None
    element: tf.TensorShape | None = None

    def hold(self, shape: tf.TensorShape) -> None:
        self.element = shape if self.element is None else self.element.most_specific_compatible_shape(shape)


def infer_shapes(graph: Graph) -> list[Node]:
    """Record every tensor's shape. Returns the lists that are made empty for elements of unknown size."""
    if _has_its_shapes(graph):
        return []
    inference = _Inference()
    with tf.Graph().as_default():
        arguments = [_unknown(node.output.dtype, node.output.shape) for node in graph.arguments]
        inference.visit(graph, arguments, strict=True)
    for node, shapes in inference.shapes.items():
        node.set(**{SHAPES: shapes}, **({"output_shapes": shapes} if node.op in LOOPS | BRANCHES else {}))
    unsized = []
    for node, found in inference.list_users.items():
        element = found.element if found.element is not None else tf.TensorShape(None)
        if element.is_fully_defined():
            port = _ELEMENT_SHAPE_INPUT[node.op]
            node.inputs[port] = constant(
                f"{node.name}/element_shape", element.as_list(), node.inputs[port].dtype
            ).output
        elif node.op in _EMPTY_LISTS:
            unsized.append(node)
    return unsized


def _has_its_shapes(graph: Graph) -> bool:
    """Whether the recorded shapes leave nothing unknown, except a batch that no argument knows either."""
    arguments = [node.output.shape for node in graph.arguments]
    first = 1 if all(shape.rank and shape[0] is None for shape in arguments) and arguments else 0
    for node in graph.nodes():
        if node.bodies or "TensorList" in node.op or SHAPES not in node.attrs:
            return False
        shapes = node.attrs[SHAPES].list.shape
        if any(shape.unknown_rank or any(dim.size < 0 for dim in shape.dim[first:]) for shape in shapes):
            return False
    return True


class _Inference:
    def __init__(self) -> None:
        self.shapes: dict[Node, list[tf.TensorShape]] = {}
        self.list_users: dict[Node, _List] = {}
        self._lists: dict[str, _List] = {}

    def visit(self, graph: Graph, arguments: Sequence[tf.Tensor], strict: bool = False) -> list[tf.Tensor]:
        """A function is not `strict`: a branch that is never taken need not fit its arguments."""
        tensors = {node: [tensor] for node, tensor in zip(graph.arguments, arguments, strict=True)}
        for node in graph.nodes():
            if node not in tensors:
                inputs = [tensors[value.node][value.port] for value in node.inputs]
                try:
                    tensors[node] = self._outputs(node, inputs)
                except (ValueError, TypeError) as error:
                    if strict:
                        raise _misfit(node, inputs, error) from error
                    tensors[node] = [_unknown(dtype) for dtype in node.dtypes]
                for port, tensor in enumerate(tensors[node]):
                    _narrow(tensor, Value(node, port).shape)
            self.shapes[node] = [tensor.shape for tensor in tensors[node]]
        return [tensors[value.node][value.port] for value in graph.results]

    def _outputs(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        if node.op in LOOPS:
            return self._loop(node, inputs)
        if node.op in BRANCHES | CALLS:
            passed = inputs[len(inputs) - len(operands(node) or ()) :]
            results = [self.visit(body, [self._like(tensor) for tensor in passed]) for body in node.graphs]
            return [self._either(*choices) for choices in zip(*results, strict=True)]
        if node.bodies:
            return [_unknown(dtype) for dtype in node.dtypes]
        if node.op == "Const":
            shape = tf.TensorShape(node.attrs["value"].tensor.tensor_shape)
            if shape.num_elements() > _LARGEST_SHAPE_CONSTANT:
                return [_unknown(node.output.dtype, shape)]
        attrs = {name: attr for name, attr in node.attrs.items() if not name.startswith("_")}
        scratch = tf.compat.v1.get_default_graph()
        outputs = list(scratch.create_op(node.op, inputs, attrs=attrs, name="node").outputs)
        if "TensorList" in node.op:
            self._follow_list(node, inputs, outputs)
        return outputs

    def _loop(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        """Start from the first turn's shapes, and loosen them until a turn changes none."""
        (cond,), (body,) = node.bodies["cond"], node.bodies["body"]
        fixed = [
            result == argument.output for argument, result in zip(body.arguments, body.results, strict=True)
        ]
        following = inputs
        while True:
            current = [
                old if same else self._either(old, new)
                for old, new, same in zip(inputs, following, fixed, strict=True)
            ]
            following = self.visit(body, current)
            inputs = current
            if all(new.shape.is_subtype_of(old.shape) for old, new in zip(current, following, strict=True)):
                self.visit(cond, current)
                return [self._like(tensor) for tensor in current]

    def _like(self, tensor: tf.Tensor) -> tf.Tensor:
        """A tensor whose shape can be narrowed without touching the original's."""
        return self._same_list(tf.identity(tensor), tensor)

    def _either(self, first: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        shape = first.shape
        for other in others:
            shape = shape.most_specific_compatible_shape(other.shape)
        return self._same_list(_unknown(first.dtype, shape), first, *others)

    def _same_list(self, tensor: tf.Tensor, *sources: tf.Tensor) -> tf.Tensor:
        lists = [self._lists.get(source.name) for source in sources]
        if lists[0] is not None and all(found is lists[0] for found in lists):
            self._lists[tensor.name] = lists[0]
        else:
            for found in filter(None, lists):
                found.length, found.element = None, tf.TensorShape(None)
        return tensor

    def _follow_list(self, node: Node, inputs: list[tf.Tensor], outputs: list[tf.Tensor]) -> None:
        found = self._lists.get(inputs[0].name) or _List(element=tf.TensorShape(None))
        if node.op in _EMPTY_LISTS:
            # A shape function works out more than `get_static_value` does, such as `shape(x)[0]`.
            found = _List(tf.fill([inputs[1]], 0).shape[0] if node.op == "TensorListReserve" else None)
        elif node.op == "TensorListFromTensor":
            found = _List(tf.compat.dimension_value(inputs[0].shape[0]), inputs[0].shape[1:])
        elif node.op == "TensorListSetItem":
            found.hold(inputs[2].shape)
            found.length = None if node.attrs["resize_if_index_out_of_bounds"].b else found.length
        elif node.op == "TensorListGetItem":
            _narrow(outputs[0], found.element)
        elif node.op == "TensorListStack" and found.element is not None:
            _narrow(outputs[0], tf.TensorShape([found.length]).concatenate(found.element))
        elif node.op == "TensorListGather" and found.element is not None:
            _narrow(outputs[0], tf.TensorShape([None]).concatenate(found.element))
        elif outputs[0].dtype == tf.variant:
            found.length = None
            found.hold(inputs[1].shape if node.op == "TensorListPushBack" else tf.TensorShape(None))
        if outputs[0].dtype == tf.variant:
            self._lists[outputs[0].name] = found
        if node.op in _ELEMENT_SHAPE_INPUT:
            self.list_users[node] = found


def _unknown(dtype: tf.DType, shape: tf.TensorShape | None = None) -> tf.Tensor:
    return tf.raw_ops.Placeholder(dtype=dtype, shape=shape)


def _narrow(tensor: tf.Tensor, shape: tf.TensorShape | None) -> None:
    if shape is not None and not tensor.shape.is_subtype_of(shape) and tensor.shape.is_compatible_with(shape):
        tensor.set_shape(shape)


def _misfit(node: Node, inputs: list[tf.Tensor], error: Exception) -> BuildError:
    given = ", ".join(f"{tensor.dtype.name} {tensor.shape}" for tensor in inputs)
    reason = cause(error).split(" for '{{node")[0]
    return BuildError(
        f"node `{node.name}` ({node.op}) cannot take {given}: {reason}",
        hint="check the shapes under `source.inputs`",
        code="shape_mismatch",
        key="source.inputs",
    )
