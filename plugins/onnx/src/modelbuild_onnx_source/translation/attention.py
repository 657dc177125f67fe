"""Attention, softmax(q x k * scale + mask), without its needless passes over the scores.

There is a score for each pair of tokens, which makes them the largest tensor of a transformer.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir
import tensorflow as tf

from modelbuild_onnx_source.ops.arithmetic import arithmetic, widened
from modelbuild_onnx_source.ops.matrices import matmul
from modelbuild_onnx_source.ops.reductions import reduce
from modelbuild_onnx_source.ops.shapes import broadcast_to
from modelbuild_onnx_source.translation.scope import Scope, made_by
from modelbuild_onnx_source.translation.values import Value, constant, elementwise

#: A mask of this or less leaves nothing of the score that it is added to.
_HIDES = -1e9
_FINITE_FILL = -1e30
#: A score this far below all others gets at most 2e-9 of their weight.
_MARGIN = 20.0
#: These only move the elements of their first input.
_MOVES = ("Expand", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


@dataclass(frozen=True)
class _Mask:
    #: True where a score counts.
    kept: Value
    #: What the others get.
    fill: float
    #: False for the rows whose kept scores are lost too, and so get equal weights.
    intact: Value | None = None


def scaled_scores(node: ir.Node, scope: Scope) -> Value | None:
    """(q x k) * c is (q * c) x k, and converters fold that factor into the layer that gives q."""
    if node.op_type not in ("Mul", "Div"):
        return None
    port, factor = _unscaled(node.outputs[0], scope)
    product = made_by(port, "MatMul")
    if not product or len(port.uses()) > 1:
        return None
    q, k = (scope.values[each] for each in product.inputs)
    if not (q.is_tensor and k.is_tensor and q.dtype.is_floating and 0 < factor < 1):
        return None
    return matmul(q.map(lambda tensor: tensor * factor), k)


def masked_softmax(node: ir.Node, scope: Scope) -> Value | None:
    """A mask is added, as choosing between scores is slow. For integer hardware, it stays in their range."""
    found = _masked_scores(node, scope)
    if not found or not (scope.integers or made_by(node.inputs[0], "Where")):
        return None
    return _softmax(*found, scope.integers)


def unguarded_softmax(node: ir.Node, scope: Scope) -> Value | None:
    """where(isnan(p), 0, p) is for rows that are all minus infinity, and the mask tells which those are."""
    if node.op_type != "Where":
        return None
    condition, zero, weights = node.inputs
    test, softmax = made_by(condition, "IsNaN"), made_by(weights, "Softmax")
    if not (test and softmax and test.inputs[0] is weights and scope.values[zero].number == 0):
        return None
    if not (found := _masked_scores(softmax, scope)):
        return None
    scores, mask = found
    if math.isfinite(mask.fill):
        unchanged: Value = scope.values[weights]
        return unchanged
    shares = _softmax(scores, replace(mask, fill=_FINITE_FILL), scope.integers)
    attends = reduce(tf.reduce_any, mask.kept.with_rank(shares.rank), [-1])
    if scope.integers:
        return elementwise(tf.where, attends, shares, constant(0, shares.dtype))
    return elementwise(tf.multiply, shares, attends.cast(shares.dtype))


def _softmax(scores: Value, mask: _Mask, integers: bool) -> Value:
    if integers:
        if mask.intact:
            scores = elementwise(tf.where, mask.intact, scores, constant(0, scores.dtype))
        floor = reduce(tf.reduce_min, scores, [-1]).map(lambda least: least - _MARGIN)
        scores = elementwise(tf.where, mask.kept, scores, floor)
    else:
        ends = constant(0, scores.dtype), constant(min(mask.fill, _FINITE_FILL), scores.dtype)
        scores = elementwise(tf.add, scores, elementwise(tf.where, mask.kept, *ends))
    return Value(tf.nn.softmax(scores.tensor()), shape=scores.shape)


def _unscaled(port: ir.Value, scope: Scope) -> tuple[ir.Value, float]:
    """The tensor and the number whose product or quotient this is."""
    if node := made_by(port, "Mul", "Div"):
        for tensor, other in [node.inputs, node.inputs[::-1]][: 1 + (node.op_type == "Mul")]:
            number = scope.values[other].number
            if number and scope.values[other].rank <= scope.values[tensor].rank:
                return tensor, number if node.op_type == "Mul" else 1 / number
    return port, 1.0


def _masked_scores(softmax: ir.Node, scope: Scope) -> tuple[Value, _Mask] | None:
    if softmax.op_type != "Softmax" or not (node := made_by(softmax.inputs[0], "Add", "Where")):
        return None
    masked = scope.values[softmax.inputs[0]]
    # The axis that is meant without the attribute depends on the opset.
    axis = softmax.attributes.get_int("axis")
    if masked.type_name != "float32" or axis not in (-1, masked.rank - 1):
        return None
    for place, (port, other) in enumerate([node.inputs[-2:], node.inputs[-2:][::-1]]):
        scores = scope.values[port]
        if not scores.is_tensor or scores.rank != masked.rank:
            continue
        if node.op_type == "Add":
            mask = _added_mask(other, scope) or _scaled_mask(other, scope)
        else:
            fill = _fill(scope.values[other])
            mask = _Mask(_holds(node.inputs[0], place == 0, scope), fill) if fill else None
        if mask:
            return scores, mask
    return None


def _added_mask(port: ir.Value, scope: Scope) -> _Mask | None:
    """None unless each element is 0 or hides its score."""
    value = scope.values[port]
    if value.is_constant:
        fill = _fill(Value(value.data[value.data != 0]))
        return _Mask(Value(value.data == 0), fill) if fill else None
    if node := made_by(port, "Cast", *_MOVES):
        mask = _added_mask(node.inputs[0], scope)
        if mask and node.op_type in _MOVES:
            return replace(mask, kept=_moved(node, mask.kept, scope))
        return mask if value.dtype.is_floating else None
    if node := made_by(port, "Where"):
        condition, *ends = node.inputs
        cast = made_by(condition, "Cast")
        for place, (zero, other) in enumerate([ends, ends[::-1]]):
            is_zero = scope.values[zero].is_constant and not scope.values[zero].data.any()
            is_zero = is_zero or (place == 1 and cast is not None and cast.inputs[0] is zero)
            if is_zero and (filled := _fill(scope.values[other])):
                kept = _holds(condition, place == 0, scope)
                return _Mask(broadcast_to(kept, value.shape), filled)
    return None


def _scaled_mask(port: ir.Value, scope: Scope) -> _Mask | None:
    """(1 - mask) * fill keeps the greatest of a row, which leaves the scores intact only if it is 1."""
    inverted, fill = _unscaled(port, scope)
    if not -math.inf < fill <= _HIDES or not (mask := _inverted(inverted, scope)) or not mask.rank:
        return None
    greatest = reduce(tf.reduce_max, widened(mask), [-1])
    return _Mask(elementwise(tf.equal, widened(mask), greatest), fill, _is_one(greatest))


def _fill(value: Value) -> float | None:
    """The one number in a constant, if it hides a score."""
    numbers = np.unique(value.data).tolist() if value.is_constant else []
    return float(numbers[0]) if len(numbers) == 1 and numbers[0] <= _HIDES else None


def _holds(condition: ir.Value, wanted: bool, scope: Scope) -> Value:
    """Where a condition is as wanted. `bool(1 - float(mask))` is asked of the mask, to leave no float op."""
    cast = made_by(condition, "Cast")
    if cast and not wanted and (mask := _inverted(cast.inputs[0], scope)):
        return _is_one(mask)
    value: Value = scope.values[condition]
    return value if wanted else value.map(tf.logical_not)


def _inverted(port: ir.Value, scope: Scope) -> Value | None:
    """The mask of which this is `1 - mask`."""
    node = made_by(port, "Sub")
    if not node or scope.values[node.inputs[0]].number != 1:
        return None
    return _before_cast(node.inputs[1], scope).with_rank(scope.values[port].rank)


def _before_cast(port: ir.Value, scope: Scope) -> Value:
    value: Value = scope.values[port]
    if node := made_by(port, *_MOVES):
        return _moved(node, _before_cast(node.inputs[0], scope), scope)
    if (node := made_by(port, "Cast")) and value.dtype.is_floating:
        return _before_cast(node.inputs[0], scope)
    return value.cast(tf.int32) if value.dtype == tf.bool else value


def _is_one(x: Value) -> Value:
    return arithmetic(tf.equal, x, constant(1, x.dtype))


def _moved(node: ir.Node, value: Value, scope: Scope) -> Value:
    moved: Value = scope.apply(node, [value, *(port and scope.values[port] for port in node.inputs[1:])])[0]
    return moved
