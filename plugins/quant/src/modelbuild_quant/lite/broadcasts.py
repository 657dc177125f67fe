"""Speeds up integer arithmetic with a constant for each channel of a large image.

    MUL([N, H, W, C], [C])     becomes     MUL([N, H, W, C], [1, 1, W, C])

LiteRT calls its kernel once for each stretch that both operands have whole: a row, in place of a pixel.
"""

from __future__ import annotations

import numpy as np

from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.editing import compact
from modelbuild_tflite.toolkit import Model, flatbuffer

_FEWEST_PIXELS = 2048
#: What one constant may grow to, as a share of the float model's bytes.
_MOST_SIZE = 0.0005


def repeat_along_rows(model: Model, float_bytes: int) -> Model:
    flow = Dataflow(flatbuffer.clone(model))
    for op in (op for op in flow.ops if flow.op_name(op) in ("ADD", "MUL", "SUB")):
        if len(sizes := flow.shape(op.outputs[0])) != 4 or min(sizes[1:]) < 2:
            continue
        _, height, width, channels = sizes
        if height * width < _FEWEST_PIXELS or width * channels > _MOST_SIZE * float_bytes:
            continue
        for position, index in enumerate(op.inputs):
            values = flow.constant(index)
            if (
                values is not None
                and values.dtype == np.int8
                and values.shape[-1:] == (values.size,) == (channels,)
            ):
                op.inputs[position] = flow.add_constant(op, np.tile(values.ravel(), (1, 1, width, 1)))
                flow.tensor(op.inputs[position]).quantization = flow.tensor(index).quantization
    compact(flow.model)
    return flow.model
