"""A list that grows, as a TensorArray with `dynamic_size` does, becomes a tensor with a row for each item.

Row 0 holds no item. It keeps the tensor from being empty, which TFLite's loops cannot carry.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import BRANCHES, CALLS, LOOPS, SHAPES, Node, Program, Value, sizes, splice

_GROWING = {"EmptyTensorList", "TensorListResize"}
#: By op, the input that is written, and whether it holds several items.
_WRITTEN = {
    "TensorListFromTensor": (0, True),
    "TensorListPushBack": (1, False),
    "TensorListScatterIntoExistingList": (1, True),
    "TensorListSetItem": (2, False),
}


def rewrite(program: Program) -> bool:
    """Rewrite each growing list whose items all have one shape."""
    done = False
    nodes = program.nodes()
    for values in _lists(nodes):
        users = [node for node in nodes if "TensorList" in node.op and values & {*node.inputs, *node.outputs}]
        if any(map(_grows, users)) and (row := _row(users)):
            _make_dense(nodes, values, users, row)
            done = True
    return done


def _grows(node: Node) -> bool:
    resizes = node.attrs.get("resize_if_index_out_of_bounds")
    return node.op in _GROWING or bool(resizes and resizes.b)


def _lists(nodes: list[Node]) -> list[set[Value]]:
    """For each list, all the values that it is in turn, inside loops and branches too."""
    groups: dict[Value, set[Value]] = {}
    for node in nodes:
        for linked in _links(node):
            if linked and linked[0].dtype == tf.variant:
                merged = set(linked).union(*(groups.get(value, ()) for value in linked))
                groups.update(dict.fromkeys(merged, merged))
    return list({id(group): group for group in groups.values()}.values())


def _links(node: Node) -> Iterator[tuple[Value, ...]]:
    if node.op in LOOPS | BRANCHES | CALLS:
        passed = node.inputs[1:] if node.op in BRANCHES else node.inputs
        for graph in node.graphs:
            yield from zip(passed, (argument.output for argument in graph.arguments), strict=True)
        for graph in node.bodies["body"] if node.op in LOOPS else node.graphs:
            yield from zip(node.outputs, graph.results, strict=True)
    if node.op in LOOPS or node.op in ("Identity", "IdentityN"):
        yield from zip(node.inputs, node.outputs, strict=True)
    elif "TensorList" in node.op:
        yield tuple(value for value in (*node.inputs, *node.outputs) if value.dtype == tf.variant)


def _row(users: list[Node]) -> tf.TensorSpec | None:
    """The type and shape of an item; None if items may differ in shape, or an op has no rewrite."""
    items = []
    for node in users:
        if node.op in _WRITTEN:
            port, are_several = _WRITTEN[node.op]
            value = node.inputs[port]
            items.append(tf.TensorSpec(value.shape[1:] if are_several else value.shape, value.dtype))
    if not items or any(node.op not in _RULES for node in users):
        return None
    row = items[0].most_specific_common_supertype(items[1:])
    # TensorFlow itself refuses to stack items of different shapes.
    is_even = row.shape.is_fully_defined() or any(node.op == "TensorListStack" for node in users)
    return row if is_even and row.shape.rank is not None else None


def _make_dense(nodes: list[Node], values: set[Value], users: list[Node], row: tf.TensorSpec) -> None:
    dense = tf.TensorShape([None]).concatenate(row.shape)
    for node in nodes:
        if not values & {*node.inputs, *node.outputs}:
            continue
        shapes = [dense if value in values else value.shape for value in node.outputs]
        results = [row.dtype if value in values else value.dtype for value in node.outputs]
        if node in users:
            splice(node, functools.partial(_RULES[node.op], row))
        elif node.op == "Placeholder":
            node.set(dtype=row.dtype, shape=dense)
        elif node.op == "Identity":
            node.set(T=row.dtype)
        elif "Tin" in node.attrs:
            passed = node.inputs[1:] if node.op in BRANCHES else node.inputs
            node.set(Tin=[value.dtype for value in passed], Tout=results)
        else:
            node.set(T=results)
        node.set(**{SHAPES: shapes}, **({"output_shapes": shapes} if node.op in LOOPS | BRANCHES else {}))


def _blank(row: tf.TensorSpec, count: Any) -> tf.Tensor:
    return tf.zeros([count + 1, *(size or 1 for size in row.shape)], row.dtype)


def _resized(rows: tf.Tensor, count: Any, item_sizes: list[Any]) -> tf.Tensor:
    """Room for `count` items, at least as many as it has. The first item settles any unknown sizes."""
    shape = tf.stack([count + 1, *item_sizes])
    flat = tf.reshape(rows, [-1])
    return tf.reshape(tf.pad(flat, [[0, tf.reduce_prod(shape) - tf.size(flat)]]), shape)


def _length(rows: tf.Tensor) -> tf.Tensor:
    return tf.shape(rows)[0] - 1


def _scatter(rows: tf.Tensor, items: tf.Tensor, indices: Any) -> tf.Tensor:
    indices = tf.convert_to_tensor(indices)
    count = tf.maximum(_length(rows), tf.reduce_max(indices) + 1)
    old = tf.range(count + 1)
    # Each row comes from the last item that is written to it, or else stays.
    hits = tf.cast(tf.equal(tf.reshape(old, [-1, 1]), indices + 1), tf.int32)
    new = tf.reduce_max(hits * (count + 1 + tf.range(tf.size(indices))), 1)
    return tf.gather(tf.concat([_resized(rows, count, sizes(items)[1:]), items], 0), tf.maximum(old, new))


def _set(rows: tf.Tensor, index: Any, item: Any) -> tf.Tensor:
    return _scatter(rows, tf.expand_dims(item, 0), tf.reshape(index, [1]))


def _concat(rows: tf.Tensor) -> list[tf.Tensor]:
    _, first, *others = sizes(rows)
    return [tf.reshape(rows, [-1, *others])[first:], tf.fill([_length(rows)], tf.cast(first, tf.int64))]


#: Each takes the items' type, the node's attributes, and its inputs with a tensor in the list's place.
_RULES: dict[str, Callable[..., Any]] = {
    "EmptyTensorList": lambda row, attrs, shape, most: _blank(row, 0),
    "TensorListConcatV2": lambda row, attrs, rows, shape, lengths: _concat(rows),
    "TensorListFromTensor": lambda row, attrs, items, _: tf.pad(items, [[1, 0]] + [[0, 0]] * row.shape.rank),
    "TensorListGather": lambda row, attrs, rows, indices, _: tf.gather(rows, indices + 1),
    "TensorListGetItem": lambda row, attrs, rows, index, _: tf.gather(rows, index + 1),
    "TensorListLength": lambda row, attrs, rows: _length(rows),
    "TensorListPopBack": lambda row, attrs, rows, _: [rows[:-1], rows[-1]],
    "TensorListPushBack": lambda row, attrs, rows, item: _set(rows, _length(rows), item),
    "TensorListReserve": lambda row, attrs, _, count: _blank(row, count),
    "TensorListResize": lambda row, attrs, rows, count: _resized(rows[: count + 1], count, sizes(rows)[1:]),
    "TensorListScatterIntoExistingList": lambda row, attrs, rows, items, at: _scatter(rows, items, at),
    "TensorListSetItem": lambda row, attrs, rows, index, item: _set(rows, index, item),
    "TensorListStack": lambda row, attrs, rows, _: rows[1:],
}
