"""The converter's formula for softplus, and so for mish, gives infinity for any input over 88.

before: LOG(EXP(x) + 1)
after:  RELU(x) + LOG(EXP(-ABS(x)) + 1)
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.program import Program
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.repairs.splicing import splice

NAME = "softplus_overflow"
MESSAGE = "wrote {} so that it cannot overflow"


def is_suspect(model: Model) -> bool:
    return {"EXP", "LOG"} <= flatbuffer.op_counts(model).keys()


def rewrite(program: Program) -> list[str]:
    """Returns the names of the nodes that it changed."""
    return [node.name for node in program.nodes() if node.op == "Softplus" and splice(node, _softplus)]


def _softplus(attrs: Any, x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(x) + tf.math.log(tf.exp(-tf.abs(x)) + 1)
