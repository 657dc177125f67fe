"""Ops on the bits of integers. TFLite has only XOR and the right shift."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.toolkit import Expansion, Node, NotApplicable, static, through_identities


def _and(attrs: Any, a: tf.Tensor, b: Any) -> tf.Tensor:
    if not isinstance(b, tf.Tensor) and b.min() >= 0 and not (b & (b + 1)).any() and b.max() < a.dtype.max:
        return a % (b + 1)
    if a.dtype != tf.int32:
        raise NotApplicable
    # a + b is (a ^ b) + 2 (a & b). Halving first keeps it from overflowing.
    b = tf.convert_to_tensor(b)
    half_a, half_b, half_xor = (tf.bitwise.right_shift(x, 1) for x in (a, b, a ^ b))
    return half_a + half_b + (a - 2 * half_a) * (b - 2 * half_b) - half_xor


def _left_shift(attrs: Any, x: tf.Tensor, places: Any) -> tf.Tensor:
    places = np.clip(static(places), 0, x.dtype.size * 8 - 1)
    return x * np.left_shift(1, places).astype(x.dtype.as_numpy_dtype)


def ignore_sign_of_zero(node: Node) -> bool:
    """Before it looks for the greatest, Keras reads the sign bit to put -0.0 just below its equal."""
    select = through_identities(node.inputs[0]).node
    if select.op == "Reshape":
        node, select = select, through_identities(select.inputs[0]).node
    if select.op != "SelectV2":
        return False
    test, nudged, original = select.inputs
    is_tiny = nudged.node.op == "Const" and np.all(nudged.node.array == -np.finfo(np.float32).tiny)
    if is_tiny and test.node.op == "LogicalAnd":
        node.inputs[0] = original
    return node.inputs[0] == original


EXPANSIONS: dict[str, Expansion] = {
    "BitwiseAnd": _and,
    "BitwiseOr": lambda attrs, a, b: a ^ b ^ _and(attrs, a, b),
    "LeftShift": _left_shift,
}
