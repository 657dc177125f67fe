"""Finds runs of nodes that have a better translation together than one by one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import tensorflow as tf

from modelbuild_onnx_source.ops.activations import hard_swish
from modelbuild_onnx_source.ops.shapes import depth_to_space
from modelbuild_onnx_source.translation.attention import masked_softmax, scaled_scores, unguarded_softmax
from modelbuild_onnx_source.translation.scope import Scope, made_by
from modelbuild_onnx_source.translation.values import Value

_CURVES = {"Clip", "Erf", "HardSigmoid", "Tanh"}
_ARITHMETIC = {"Add", "Div", "Identity", "Mul", "Neg", "Pow", "Sub"}
_LONGEST_FORMULA = 12
_ACTIVATIONS: tuple[Callable[[Value], Value], ...] = (
    lambda x: x.map(tf.nn.gelu),
    lambda x: x.map(lambda tensor: tf.nn.gelu(tensor, approximate=True)),
    hard_swish,
)
_FAR = np.geomspace(8, 1e30, 32)
_PROBES = Value(np.concatenate([-_FAR, np.linspace(-8, 8, 257), _FAR]).astype(np.float32))
_TOLERANCE = 2e-6 * np.maximum(np.abs(_PROBES.data), 1)


def activation(node: ir.Node, scope: Scope) -> Value | None:
    """GELU or hard swish, however the exporter spelt it.

    Both are x times a curve of x. Rather than list the spellings, this computes the formula at some
    hundreds of points, and compares.
    """
    if node.op_type not in ("Mul", "Div"):
        return None
    for root in _factors(node, scope):
        x, formula = scope.values[root], _formula(node, root, scope)
        if x.type_name != "float32" or not any(each.op_type in _CURVES for each in formula):
            continue
        known: dict[ir.Value | None, Any] = {None: None, root: _PROBES}
        for each in formula:
            inputs = [known[value] if value in known else scope.values[value] for value in each.inputs]
            (known[each.outputs[0]],) = scope.apply(each, inputs)
        found = known[node.outputs[0]].data.ravel()
        for candidate in _ACTIVATIONS:
            if (np.abs(found - _at_probes(candidate)) <= _TOLERANCE).all():
                return candidate(x)
    return None


@functools.cache
def _at_probes(function: Callable[[Value], Value]) -> Any:
    with tf.init_scope():
        return function(_PROBES).data


def _factors(node: ir.Node, scope: Scope, depth: int = 3) -> list[ir.Value]:
    """The tensors that a product is made of, nearest first."""
    found = [value for value in node.inputs if value and scope.values[value].is_tensor]
    for value in list(found):
        if depth and (producer := value.producer()) and producer.op_type in ("Mul", "Div"):
            found += _factors(producer, scope, depth - 1)
    return found


def _formula(last: ir.Node, root: ir.Value, scope: Scope) -> list[ir.Node]:
    """The nodes that lead to `last`, in order, if they read only `root` and single numbers."""
    nodes: list[ir.Node] = []

    def is_closed(node: ir.Node | None, room: int) -> bool:
        if not room or node is None or node.domain or node.op_type not in _CURVES | _ARITHMETIC:
            return False
        for value in node.inputs:
            if value is None or value is root or value.producer() in nodes:
                continue
            operand = scope.values[value]
            is_number = operand.number is not None and operand.rank <= scope.values[root].rank
            if not is_number and not (operand.is_tensor and is_closed(value.producer(), room - 1)):
                return False
        nodes.append(node)
        return True

    return nodes if is_closed(last, _LONGEST_FORMULA) else []


def pixel_shuffle(node: ir.Node, scope: Scope) -> Value | None:
    """PyTorch's order of channels, made TensorFlow's by sorting the filters of the convolution before."""
    if node.op_type != "DepthToSpace" or node.attributes.get_string("mode") != "CRD":
        return None
    source = node.inputs[0]
    conv, size = made_by(source, "Conv"), node.attributes.get_int("blocksize")
    if not source or not conv or not size:
        return None
    x, *weights = (scope.values[value] for value in conv.inputs if value)
    is_whole = conv.attributes.get_int("group", 1) == 1 and len(source.uses()) == 1
    if not is_whole or not all(each.is_constant for each in weights):
        return None
    filters = np.arange(len(weights[0].data)).reshape(-1, size * size).T.ravel()
    (result,) = scope.apply(conv, [x, *(Value(each.data[filters]) for each in weights)])
    return depth_to_space(result, blocksize=size)


FUSIONS = (activation, pixel_shuffle, scaled_scores, masked_softmax, unguarded_softmax)
