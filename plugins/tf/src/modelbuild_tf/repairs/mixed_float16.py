"""For the need `float32`: a model that computes in float16 or bfloat16 computes in float32.

Before: Cast(x, half) -> Conv2D(half) <- Cast(kernel, half)
After:  x -> Conv2D(float) <- kernel
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from modelbuild_formats import Repair
from modelbuild_tf.graph import Node
from modelbuild_tf.lowering import retyping
from modelbuild_tf.program import Program

_TYPES = {tf.float16: tf.float32, tf.bfloat16: tf.float32}


@dataclass(frozen=True)
class MixedFloat16(Repair[Program, Node]):
    name = "mixed_float16"

    #: The lowest float type that the source computes in.
    precision: str

    def find(self, program: Program) -> list[Node]:
        return retyping.nodes_with(program, _TYPES) if self.precision in ("float16", "bfloat16") else []

    def why_not(self, program: Program, nodes: Sequence[Node]) -> str | None:
        return retyping.obstacle(nodes)

    def rewrite(self, program: Program, nodes: Sequence[Node]) -> str:
        retyping.retype(program, nodes, _TYPES)
        return f"computes in float32 what the source computes in {self.precision}"
