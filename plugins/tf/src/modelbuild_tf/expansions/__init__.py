"""Ops that only TensorFlow's own kernels run, written with ops that every backend has."""

from modelbuild_tf.expansions import reductions, resizing, suppression, windows
from modelbuild_tf.graph.splicing import Expansion

#: By op, for `splice`.
EXPANSIONS: dict[str, Expansion] = (
    reductions.EXPANSIONS | resizing.EXPANSIONS | suppression.EXPANSIONS | windows.EXPANSIONS
)
