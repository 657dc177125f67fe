"""The builtin reverses several axes only if they are neighbours. The converter accepts any.

before: REVERSE_V2(x, [0, 2]), which fails when called
after:  REVERSE_V2(REVERSE_V2(x, [0]), [2])
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import NotApplicable, Program, sizes, splice_all, static
from modelbuild_tflite.repairs.graph_repair import GraphRepair


class ScatteredReverse(GraphRepair):
    name = "scattered_reverse"
    message = "reversed the axes of {} one at a time"
    suspects = ("REVERSE_V2",)

    def edit(self, program: Program) -> list[str]:
        return splice_all(program.nodes(), {"ReverseV2": _in_turn})


def _in_turn(attrs: Any, x: tf.Tensor, axes: Any) -> tf.Tensor:
    axes = sorted(axis % len(sizes(x)) for axis in static(axes))
    if not axes or axes[-1] - axes[0] < len(axes):
        raise NotApplicable
    for axis in axes:
        x = tf.reverse(x, [axis])
    return x
