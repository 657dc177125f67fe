"""What kernels learned, or stopped getting wrong, with no new version of their op.

Each release here is the first that is right in `benchmarks/runtimes`, which runs 2.7 and later.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.op_versions import NEWEST_RELEASE, Release, first_release


@dataclass(frozen=True)
class Use:
    """One op of a model, with its operands."""

    model: Model
    subgraph: Any
    op: Any

    @property
    def name(self) -> str:
        return flatbuffer.op_name(self.model, self.op)

    @property
    def node(self) -> str:
        return flatbuffer.node_name(self.subgraph.tensors[self.op.outputs[0]]) if self.op.outputs else ""

    @property
    def inputs(self) -> list[Any]:
        return flatbuffer.tensors_at(self.subgraph, self.op.inputs)

    @property
    def rank(self) -> int:
        return max((len(flatbuffer.indices(tensor.shape)) for tensor in self.inputs), default=0)

    @property
    def broadcasts(self) -> bool:
        shapes = {tuple(flatbuffer.shape_of(tensor)) for tensor in self.inputs}
        return len(shapes) > 1

    def takes(self, dtype: str) -> bool:
        return any(flatbuffer.dtype_name(tensor) == dtype for tensor in self.inputs)

    @property
    def is_quantized(self) -> bool:
        return any(map(flatbuffer.is_quantized, self.inputs))

    @property
    def is_hybrid(self) -> bool:
        """Whether it has integer weights, and computes floats."""
        return (
            self.is_quantized
            and flatbuffer.dtype_name(self.subgraph.tensors[self.op.outputs[0]]) == "float32"
        )

    @property
    def has_blocks(self) -> bool:
        return any(tensor.quantization.details for tensor in filter(flatbuffer.is_quantized, self.inputs))

    @property
    def has_channels(self) -> bool:
        scales = (tensor.quantization.scale for tensor in filter(flatbuffer.is_quantized, self.inputs))
        return any(each is not None and len(each) > 1 for each in scales)


@dataclass(frozen=True)
class Requirement:
    release: Release
    #: What about the op needs that release. It follows the op's name, and may hold `{rank}`.
    feature: str


def uses(model: Model) -> list[Use]:
    """Those of builtins."""
    every = flatbuffer.operators(model)
    return [
        Use(model, subgraph, op)
        for subgraph, op in every
        if not model.operatorCodes[op.opcodeIndex].customCode
    ]


def requirements(use: Use) -> Iterator[Requirement]:
    version = max(flatbuffer.op_version(use.model, use.op), 1)
    yield Requirement(first_release(use.name, version) or NEWEST_RELEASE, f"version {version}")
    for ops, minor, feature, applies in _HISTORY:
        if use.name in ops and applies(use):
            yield Requirement(Release(2, minor), feature)


#: Features, by the rewrite that does without them.
BROADCAST, MANY_AXES, SEVERAL_AXES = "broadcast over {rank} axes", "over {rank} axes", "over several axes"
QUANTIZED, INT16, WEIGHTS, CHANNELS = (
    "on quantized values",
    "on int16",
    "with int8 weights",
    "with a scale for each channel",
)
_INT4, _BLOCKS = "with int4 weights", "with a scale for each block"

_HISTORY: tuple[tuple[tuple[str, ...], int, str, Callable[[Use], bool]], ...] = (
    (("SUB",), 8, BROADCAST, lambda use: use.broadcasts and use.rank > 4),
    (("SELECT_V2",), 10, BROADCAST, lambda use: use.broadcasts and use.rank > 4),
    (("ADD",), 13, BROADCAST, lambda use: use.broadcasts and use.rank > 4),
    (("MUL",), 15, BROADCAST, lambda use: use.broadcasts and use.rank > 4),
    (("SUB",), 15, BROADCAST, lambda use: use.broadcasts and use.rank > 5),
    (("DIV",), 22, BROADCAST, lambda use: use.broadcasts and use.rank > 5),
    (("LOGICAL_AND", "LOGICAL_OR"), 22, BROADCAST, lambda use: use.broadcasts and use.rank > 4),
    (("REVERSE_V2",), 15, SEVERAL_AXES, lambda use: flatbuffer.shape_of(use.inputs[1]) not in ([], [1])),
    (("L2_NORMALIZATION",), 22, MANY_AXES, lambda use: use.rank > 4),
    (("SOFTMAX",), 22, MANY_AXES, lambda use: use.takes("int16") and use.rank > 4),
    (("SLICE", "STRIDED_SLICE"), 22, MANY_AXES, lambda use: use.rank > 5),
    (
        ("FULLY_CONNECTED",),
        19,
        MANY_AXES,
        lambda use: use.takes("int16") and use.has_channels and use.rank > 2,
    ),
    (("EXP",), 13, QUANTIZED, lambda use: use.is_quantized),
    (("DIV",), 20, QUANTIZED, lambda use: use.takes("int8")),
    (("SQRT",), 21, QUANTIZED, lambda use: use.is_quantized),
    (("MIRROR_PAD",), 13, INT16, lambda use: use.takes("int16")),
    (("RSQRT",), 15, INT16, lambda use: use.takes("int16")),
    (("DIV", "EQUAL", "NOT_EQUAL"), 21, INT16, lambda use: use.takes("int16") and use.is_quantized),
    (("GELU",), 20, INT16, lambda use: use.takes("int16")),
    (("BATCH_MATMUL",), 22, INT16, lambda use: use.takes("int16") and use.takes("int8")),
    (("FULLY_CONNECTED",), 10, CHANNELS, lambda use: use.has_channels),
    (("FULLY_CONNECTED",), 17, CHANNELS, lambda use: use.has_channels and use.is_hybrid),
    (("BATCH_MATMUL",), 20, CHANNELS, lambda use: use.has_channels),
    (("TRANSPOSE_CONV",), 17, WEIGHTS, lambda use: use.is_hybrid),
    (("DEQUANTIZE", "GATHER"), 18, _INT4, lambda use: use.takes("int4")),
    (("CONV_2D",), 19, _INT4, lambda use: use.takes("int4") and use.is_hybrid),
    (("FULLY_CONNECTED",), 20, _BLOCKS, lambda use: use.has_blocks),
)
