"""What the GPU accelerator is known to refuse, for machines that cannot ask it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model

MOST_AXES = 4

_ELEMENTWISE = """
ABS ADD ATAN2 CAST CEIL COS DEQUANTIZE DIV ELU EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD GELU GREATER GREATER_EQUAL
HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG
NOT_EQUAL POW QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RIGHT_SHIFT ROUND RSQRT SELECT_V2 SIGN SIN SQRT
SQUARE SQUARED_DIFFERENCE SUB TANH
"""
_OTHERS = """
ADD_N ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D CUMSUM DENSIFY DEPTHWISE_CONV_2D
DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP FULLY_CONNECTED GATHER LSTM MAX_POOL_2D MIRROR_PAD
ONE_HOT PACK PAD PADV2 PRELU RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SLICE SOFTMAX
SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE TRANSPOSE_CONV UNPACK
"""
ELEMENTWISE = frozenset(_ELEMENTWISE.split())
REDUCTIONS = frozenset({"MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"})
_KERNELS = ELEMENTWISE | REDUCTIONS | set(_OTHERS.split())
_TYPES = ("bool", "float16", "float32", "int8", "int32", "uint8")


@dataclass(frozen=True)
class CpuOp:
    """An op that the accelerator leaves to the CPU."""

    op: str
    reason: str
    #: Empty if it is not known which of the ops of that type is meant.
    node: str = ""

    def __str__(self) -> str:
        return f"{self.op} ({self.node and f'at {self.node}: '}{self.reason})"


def known_cpu_ops(model: Model) -> Iterator[CpuOp]:
    for index in sorted({definition.subgraphIndex for definition in model.signatureDefs}):
        subgraph = model.subgraphs[index]
        for op in subgraph.operators:
            if reason := _refusal(model, subgraph, op):
                node = flatbuffer.node_name(subgraph.tensors[op.outputs[0]]) if op.outputs else ""
                yield CpuOp(flatbuffer.op_name(model, op), reason, node)


def _refusal(model: Model, subgraph: Any, op: Any) -> str | None:
    name = flatbuffer.op_name(model, op)
    if name not in _KERNELS:
        return "it has no GPU kernel"
    for tensor in flatbuffer.tensors_at(subgraph, op.inputs + op.outputs):
        if len(flatbuffer.indices(tensor.shape)) > MOST_AXES:
            return f"a tensor has over {MOST_AXES} axes"
        is_weights = flatbuffer.is_constant(model, tensor)
        if not is_weights and (dtype := flatbuffer.dtype_name(tensor)) not in _TYPES:
            return f"the GPU has no {dtype} tensors"
    if name == "GATHER" and len(flatbuffer.indices(subgraph.tensors[op.inputs[1]].shape)) != 1:
        return "its indices must have one axis"
    if name == "ADD_N" and len(op.inputs) > 2:
        return "it must have two operands"
    return None
