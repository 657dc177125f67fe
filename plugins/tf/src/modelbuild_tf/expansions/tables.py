"""A table that is only read, as an array of its values."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild_tf.graph import Node, constant
from modelbuild_tf.graph.sessions import evaluate
from modelbuild_tf.graph.splicing import splice
from modelbuild_tf.program import Program

_FIND = "LookupTableFindV2"


def table_as_array(fill: Node, program: Program) -> bool:
    """Rewrite the table that one of the program's `initializers` fills. Returns whether it could.

    Numbers are found by a search. Strings still need a table, from each to its place as int64.
    """
    table, keys, values = fill.inputs
    finds = [node for node in program.nodes() if table in node.inputs]
    defaults = [evaluate(node.inputs[2]) if node.op == _FIND else None for node in finds]
    if not keys.shape[0] or any(default is None or default.shape != values.shape[1:] for default in defaults):
        return False
    count = keys.shape[0]
    for find, default in zip(finds, defaults, strict=True):
        place = Node.make(f"{find.name}/place", _FIND, find.inputs, find.after, Tin=keys.dtype, Tout=tf.int64)
        place.inputs[2] = constant(f"{find.name}/missing", count, tf.int64).output
        if keys.dtype != tf.string:
            splice(place, functools.partial(_search, keys.node.array))
        array = np.concatenate([values.node.array, np.asarray(default)[None]])
        inputs = [constant(f"{find.name}/values", array, values.dtype), place, constant("axis", 0, tf.int32)]
        types = {"Tparams": values.dtype, "Tindices": tf.int64, "Taxis": tf.int32}
        find.become("GatherV2", [node.output for node in inputs], **types)
    if keys.dtype == tf.string:
        name = table.node.attrs["shared_name"].s + b"_places"
        table.node.become("HashTableV2", [], shared_name=name, key_dtype=tf.string, value_dtype=tf.int64)
        fill.inputs[2] = constant(values.node.name, np.arange(count), tf.int64).output
        fill.set(Tout=tf.int64)
    else:
        program.initializers.remove(fill)
    return True


def _search(keys: NDArray[Any], attrs: Any, table: tf.Tensor, wanted: Any, missing: Any) -> tf.Tensor:
    """The places of values among sorted keys, by a binary search that is unrolled."""
    steps = [1 << bit for bit in reversed(range((len(keys) - 1).bit_length()))]
    keys_tensor, place = tf.constant(keys), tf.zeros_like(wanted, tf.int32)
    for step in steps:
        later = tf.minimum(place + step, len(keys) - 1)
        place = tf.where(tf.gather(keys_tensor, later) <= wanted, later, place)
    return tf.cast(tf.where(tf.equal(tf.gather(keys_tensor, place), wanted), place, int(missing)), tf.int64)
