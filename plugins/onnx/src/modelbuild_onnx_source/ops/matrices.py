"""Matrices."""

from __future__ import annotations

import functools
import string
from collections import Counter

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.reductions import reduce
from modelbuild_onnx_source.ops.shapes import broadcast_shapes, broadcast_to
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit
from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, constant, elementwise

#: TFLite multiplies no batches of more axes.
_MOST_AXES = 5


@op("MatMul")
def matmul(a: Value, b: Value) -> Value:
    if a.rank == 1 and b.rank > 1 and not b.is_constant:
        # TFLite's converter would drop a reshape of `a`, and then fail.
        return matmul(_swapped(b), a)
    if a.rank == 1:
        return matmul(a.with_rank(2), b).reshaped([*b.shape[:-2], *b.shape[1:][-1:]])
    if b.rank == 1:
        return matmul(a, b.reshaped([*b.shape, 1])).reshaped(a.shape[:-1])
    if b.rank == 2 and b.is_constant:
        return _dense(a, b)
    if a.rank == 2 and a.is_constant:
        return _swapped(_dense(_swapped(b), _swapped(a)))
    shape = [*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]]
    if len(shape) > _MOST_AXES:
        stacks = (broadcast_to(x, [*shape[:-2], *x.shape[-2:]]) for x in (a, b))
        return matmul(*(x.reshaped([sizes.product(shape[:-2]), *x.shape[-2:]]) for x in stacks)).reshaped(
            shape
        )
    is_swapped = b.is_tensor and b.order == _swapped_axes(b.rank)
    right = b.stored if is_swapped else b.tensor()
    return Value(tf.raw_ops.BatchMatMulV2(x=a.tensor(), y=right, adj_y=is_swapped), shape=shape)


def _dense(x: Value, weights: Value) -> Value:
    """A layer's product, which takes its input in any order."""
    shape, images = [*x.shape[:-1], weights.shape[1]], x.origin
    if x.rank == 2 and images and images.rank > 2 and images.order[0] == 0 and images.shape[0] == x.shape[0]:
        # Flattened feature maps stay channels-last, and the rows of the weights are sorted to suit.
        rows = [axis - 1 for axis in images.order[1:]]
        if sizes.is_static(images.shape[1:]):
            array = weights.data.reshape(*images.shape[1:], -1).transpose(*rows, len(rows))
            weights = Value(array.reshape(weights.shape))
            x = Value(images.stored, shape=[images.shape[axis] for axis in images.order]).reshaped(x.shape)
    if x.rank > _MOST_AXES:
        return _dense(x.reshaped([sizes.product(x.shape[:-1]), x.shape[-1]]), weights).reshaped(shape)
    order = x.order_ending(-1)
    return Value(tf.matmul(x.tensor(order), weights.tensor()), order, shape)


def _swapped_axes(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _swapped(x: Value) -> Value:
    return x.transposed(_swapped_axes(x.rank))


@op("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    def scaled(x: Value, factor: float) -> Value:
        return x if factor == 1 else elementwise(tf.multiply, x, constant(factor, x.dtype))

    result = scaled(matmul(_swapped(a) if transA else a, _swapped(b) if transB else b), alpha)
    return result if c is None or beta == 0 else elementwise(tf.add, result, scaled(c, beta))


@op("Trilu")
def trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    offset = sizes.scalar(k.dims()[0]) if k else 0
    with sizes.ahead_of_time(*x.shape[-2:], offset):
        rows, columns = (tf.range(sizes.scalar(dim)) for dim in x.shape[-2:])
        distance = tf.expand_dims(columns, 0) - tf.expand_dims(rows, 1)
        kept = Value(distance >= offset if upper else distance <= offset)
    return elementwise(tf.where, kept, x, constant(0, x.dtype))


@op("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    """As products of pairs, since runtimes take few equations as they are."""
    labels, wanted = _parse(equation, [x.rank for x in operands])
    terms = [_diagonal(x, own) for x, own in zip(operands, labels, strict=True)]
    while True:
        terms = [
            _summed(*term, wanted + "".join(own for _, own in terms[:index] + terms[index + 1 :]))
            for index, term in enumerate(terms)
        ]
        if len(terms) == 1:
            return _arranged(*terms[0], wanted)
        terms[:2] = [_contracted(*terms[0], *terms[1], wanted + "".join(own for _, own in terms[2:]))]


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Each operand's labels and the result's, with digits for the axes of an ellipsis."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    labels = []
    for term, rank in zip(given.split(","), ranks, strict=True):
        labels.append(term.replace("...", string.digits[: max(rank - len(term) + 3, 0)][::-1]))
        if len(labels[-1]) != rank:
            raise Misfit(f"has the term `{term}` for a tensor of {rank} dimensions")
    counts = Counter("".join(labels))
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in counts if label.isalpha() and counts[label] == 1))
    return labels, wanted.replace("...", "".join(sorted(filter(str.isdigit, counts), reverse=True)))


def _diagonal(x: Value, labels: str) -> tuple[Value, str]:
    for label, count in Counter(labels).items():
        if count > 1:
            others = [axis for axis, each in enumerate(labels) if each != label]
            x = x.transposed(others + [axis for axis, each in enumerate(labels) if each == label])
            (size,) = sizes.static(x.shape[-1:], "the length of a diagonal")
            rows = x.reshaped([*x.shape[: len(others)], size**count])
            places = np.arange(size) * sum(size**power for power in range(count))
            x, labels = Value(tf.gather(rows.tensor(), places, axis=-1)), labels.replace(label, "") + label
    return x, labels


def _summed(x: Value, labels: str, needed: str) -> tuple[Value, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    kept = "".join(label for label in labels if label in needed)
    return (reduce(tf.reduce_sum, x, axes, keepdims=False) if axes else x), kept


def _arranged(x: Value, labels: str, wanted: str) -> Value:
    """With an axis of size 1 for each label that it lacks."""
    x = x.transposed([labels.index(label) for label in wanted if label in labels])
    dims = iter(x.shape)
    return x.reshaped([next(dims) if label in labels else 1 for label in wanted])


def _contracted(a: Value, left: str, b: Value, right: str, needed: str) -> tuple[Value, str]:
    batch = "".join(label for label in left if label in right and label in needed)
    summed = "".join(label for label in left if label in right and label not in needed)
    rows = "".join(label for label in left if label not in right)
    columns = "".join(label for label in right if label not in left)
    labels = batch + rows + columns
    if not summed:
        return elementwise(tf.multiply, _arranged(a, left, labels), _arranged(b, right, labels)), labels
    a, b = _arranged(a, left, batch + rows + summed), _arranged(b, right, batch + summed + columns)
    start, inner = len(batch), len(summed)
    row_dims, column_dims = a.shape[start:-inner], b.shape[start + inner :]
    inner_dims = broadcast_shapes(a.shape[-inner:], b.shape[start : start + inner])
    a = broadcast_to(a, [*a.shape[:-inner], *inner_dims])
    b = broadcast_to(b, [*b.shape[:start], *inner_dims, *column_dims])
    merged = functools.partial(map, sizes.product)
    result = matmul(
        a.reshaped([*a.shape[:start], *merged([row_dims, inner_dims])]),
        b.reshaped([*b.shape[:start], *merged([inner_dims, column_dims])]),
    )
    return result.reshaped([*result.shape[:start], *row_dims, *column_dims]), labels
