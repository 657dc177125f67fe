"""The builtin table maps only strings to int64 and back. Any other that is only read becomes an array."""

from __future__ import annotations

import tensorflow as tf

from modelbuild_tf.toolkit import Node, Program, table_as_array

FIND = "LookupTableFindV2"

_BUILTIN_TYPES = ((tf.string, tf.int64), (tf.int64, tf.string))


def rewrite(program: Program) -> bool:
    """Returns whether it changed any table."""
    others = [fill for fill in program.initializers if not _has_builtin(fill)]
    return sum(table_as_array(fill, program) for fill in others) > 0


def _has_builtin(fill: Node) -> bool:
    table, keys, values = fill.inputs
    return table.node.op == "HashTableV2" and (keys.dtype, values.dtype) in _BUILTIN_TYPES
