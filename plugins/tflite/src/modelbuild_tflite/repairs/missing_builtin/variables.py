"""Writes to a part of a variable, as ring buffers and caches make: read it, change it, assign it whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Expansion

SLICE_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _in_place(type_attr: str, change: Callable[..., tf.Tensor]) -> Expansion:
    def expansion(attrs: Any, handle: tf.Tensor, *operands: Any) -> None:
        old = tf.raw_ops.ReadVariableOp(resource=handle, dtype=attrs[type_attr].type)
        tf.raw_ops.AssignVariableOp(resource=handle, value=change(attrs, old, *operands))

    return expansion


def _assign_slice(attrs: Any, old: tf.Tensor, begin: Any, end: Any, strides: Any, new: Any) -> tf.Tensor:
    """Slicing a tensor of positions tells which elements to replace."""
    shape = tf.shape(old)
    positions = tf.reshape(tf.range(tf.reduce_prod(shape)), shape)
    chosen = tf.strided_slice(positions, begin, end, strides, **{name: attrs[name].i for name in SLICE_MASKS})
    values = tf.reshape(tf.broadcast_to(new, tf.shape(chosen)), [-1])
    flat = tf.tensor_scatter_nd_update(tf.reshape(old, [-1]), tf.reshape(chosen, [-1, 1]), values)
    return tf.reshape(flat, shape)


EXPANSIONS: dict[str, Expansion] = {
    "ResourceScatterNdAdd": _in_place("T", lambda _, old, at, new: tf.tensor_scatter_nd_add(old, at, new)),
    "ResourceScatterNdSub": _in_place("T", lambda _, old, at, new: tf.tensor_scatter_nd_add(old, at, -new)),
    "ResourceScatterNdUpdate": _in_place(
        "T", lambda _, old, at, new: tf.tensor_scatter_nd_update(old, at, new)
    ),
    "ResourceStridedSliceAssign": _in_place("T", _assign_slice),
}
