"""How closely, and whether at all, an artifact's results can be compared with its source's."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from modelbuild_tf import op_defs
from modelbuild_tf.graph import Node
from modelbuild_tf.graph.ops import is_random, writes_files

_OUTSIDE_WORLD = {
    "EagerPyFunc",
    "MatchingFiles",
    "PyFunc",
    "PyFuncStateless",
    "ReadFile",
    "RestoreV2",
    "Timestamp",
}


def precision(nodes: Sequence[Node]) -> str:
    """The lowest float type that is computed in. Weights that are only stored narrow do not count."""
    computed = {dtype for node in nodes if node.op not in ("Const", "Placeholder") for dtype in node.dtypes}
    return str(
        next(
            (dtype for dtype in (tf.bfloat16, tf.float16, tf.float32, tf.float64) if dtype in computed),
            tf.float32,
        ).name
    )


def unchecked_reason(nodes: Sequence[Node]) -> str | None:
    """`nodes` must be only those that a result or an effect needs."""
    if custom := op_defs.custom(node.op for node in nodes):
        return f"TensorFlow has no kernel for the custom op {', '.join(custom)}"
    for node in nodes:
        if op_defs.is_detection_stand_in(node):
            return f"node `{node.name}` only stands in for {op_defs.DETECTION}, which TensorFlow cannot run"
        if is_random(node):
            return f"its results are random: node `{node.name}` is {node.op}"
        if node.op in _OUTSIDE_WORLD or writes_files(node.op, node.attrs):
            return f"node `{node.name}` is {node.op}, which reaches outside the model"
    return None
