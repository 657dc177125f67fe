"""The converter writes `expm1` and `log1p` as their names say, which loses every digit of a tiny result.

before: EXP(x) - 1, which is 0 for x = 1e-9
after:  the same, but a power series where x is small
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Program, only_for, splice_all
from modelbuild_tflite.repairs.graph_repair import GraphRepair

#: Here four terms of a series and the plain formula are both good to a few parts in a million.
_SMALL = 0.05


class TinyArguments(GraphRepair):
    name = "tiny_arguments"
    message = "wrote {} so that tiny values keep their digits"
    suspects = ("EXP", "LOG")

    def edit(self, program: Program) -> list[str]:
        return splice_all(
            program.nodes(), {op: only_for(each, tf.float32) for op, each in _EXPANSIONS.items()}
        )


def _precisely(
    plain: Callable[..., tf.Tensor], terms: Sequence[float], attrs: Any, x: tf.Tensor
) -> tf.Tensor:
    # Clipped, so that the series has a small range for a quantizer too.
    small = tf.clip_by_value(x, -_SMALL, _SMALL)
    series = small * terms[-1]
    for term in reversed(terms[:-1]):
        series = (series + term) * small
    return tf.where(tf.abs(x) < _SMALL, series, plain(x))


_EXPANSIONS = {
    "Expm1": functools.partial(
        _precisely, lambda x: tf.exp(x) - 1, [1 / math.factorial(n) for n in (1, 2, 3, 4)]
    ),
    "Log1p": functools.partial(_precisely, lambda x: tf.math.log(x + 1), [1, -1 / 2, 1 / 3, -1 / 4]),
}
