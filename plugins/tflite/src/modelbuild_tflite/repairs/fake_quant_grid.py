"""The converter can round to other values than TensorFlow's FakeQuant ops do.

If zero lies midway between two steps, it may shift the range the other way. It keeps the step only for
4 and 8 bits, does not clip to a narrow range, and has no type that loads for more than 8 bits.

before: FakeQuant(x, -1, 1),          FakeQuant(x, 6 bits)
after:  FakeQuant(x, -0.996, 1.004),  FakeQuant(clipped x, 8 bits with the same step)
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.toolkit import NotApplicable, Program, splice, static
from modelbuild_tflite.repairs.graph_repair import GraphRepair

_OPS = [f"FakeQuantWithMinMax{kind}" for kind in ("Args", "Vars", "VarsPerChannel")]


class FakeQuantGrid(GraphRepair):
    name = "fake_quant_grid"
    message = "made {} round to the same values as in TensorFlow"
    suspects = ("QUANTIZE",)

    def edit(self, program: Program) -> list[str]:
        return [
            node.name
            for node in program.nodes()
            if node.op in _OPS and splice(node, functools.partial(_exact, node.inputs[0].node.op == "Const"))
        ]


def _exact(is_weight: bool, attrs: Any, x: tf.Tensor, *bounds: Any) -> tf.Tensor:
    low, high = np.array([*map(static, bounds)] or [attrs["min"].f, attrs["max"].f])
    bits, is_narrow = attrs["num_bits"].i, attrs["narrow_range"].b
    steps = 2**bits - 1 - is_narrow
    has_type = bits in (4, 8) and (is_weight or not is_narrow)
    if np.any(low >= high) or (has_type and np.all(abs(low / (high - low) * steps % 1 - 0.5) > 1e-3)):
        raise NotApplicable
    fake = tf.quantization
    rounded = fake.fake_quant_with_min_max_vars_per_channel if low.ndim else fake.fake_quant_with_min_max_vars
    with tf.init_scope():
        # The kernel itself shows where its range ends.
        beyond = np.array([np.full_like(low, -np.inf), np.full_like(low, np.inf)], np.float32)
        low, high = rounded(beyond, np.float32(low), np.float32(high), bits, is_narrow).numpy()
    if has_type:
        return rounded(x, low, high, bits, is_narrow)
    x, step = tf.clip_by_value(x, low, high), (high - low) / np.float32(steps)
    if bits > 8:
        return tf.floor((x - low) / step + 0.5) * step + low
    margin = step * np.float32((256 - 2**bits) / 2)
    return rounded(x, low - margin, high + margin, 8, is_narrow)
