"""The converter's formula for softplus, and so for mish, gives infinity for any input over 88.

before: LOG(EXP(x) + 1)
after:  RELU(x) + LOG(EXP(-ABS(x)) + 1)
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Program, splice_all
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.repairs.graph_repair import GraphRepair


class SoftplusOverflow(GraphRepair):
    name = "softplus_overflow"
    message = "wrote {} so that it cannot overflow"

    def find(self, conversion: Conversion) -> list[str]:
        return ["LOG"] if {"EXP", "LOG"} <= flatbuffer.op_counts(conversion.model).keys() else []

    def edit(self, program: Program) -> list[str]:
        return splice_all(program.nodes(), {"Softplus": _softplus})


def _softplus(attrs: Any, x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(x) + tf.math.log(tf.exp(-tf.abs(x)) + 1)
