"""`x[0:30]` takes what there is of a shorter `x`. The converter makes it a SLICE of exactly 30 items.

Detectors keep their best boxes that way.

before: SLICE(x [?], begin 0, size 30), which fails when called
after:  STRIDED_SLICE(x [?], end 30)
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import NotApplicable, Program, splice_all, static
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.repairs.graph_repair import GraphRepair
from modelbuild_tflite.repairs.missing_builtin.variables import SLICE_MASKS


class LongSlice(GraphRepair):
    name = "long_slice"
    message = "let {} take what there is of a short tensor"

    def find(self, conversion: Conversion) -> list[str]:
        suspects = []
        for subgraph, op in flatbuffer.operators(conversion.model):
            if flatbuffer.op_name(conversion.model, op) == "SLICE":
                operand = subgraph.tensors[op.inputs[0]]
                if not operand.hasRank or -1 in flatbuffer.shape_of(operand):
                    suspects.append(flatbuffer.node_name(subgraph.tensors[op.outputs[0]]))
        return suspects

    def edit(self, program: Program) -> list[str]:
        return splice_all(program.nodes(), {"StridedSlice": _open_ended})


def _open_ended(attrs: Any, x: tf.Tensor, begin: Any, end: Any, strides: Any) -> tf.Tensor:
    """The converter leaves a slice alone if one of its ends is not given."""
    starts, stops = static(begin), static(end)
    is_plain = not any(attrs[mask].i for mask in SLICE_MASKS) and set(static(strides)) == {1}
    if not is_plain or min(*starts, *stops) < 0 or x.shape[: len(stops)].is_fully_defined():
        raise NotApplicable
    x = x[tuple(slice(stop) for stop in stops)]
    return x[tuple(slice(start, None) for start in starts)] if any(starts) else x
