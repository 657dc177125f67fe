"""For the need `float32`: a model that computes in float16 or bfloat16 computes in float32.

Before: Cast(x, half) -> Conv2D(half) <- Cast(kernel, half)
After:  x -> Conv2D(float) <- kernel
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Node, constant
from modelbuild_tf.program import Program

_NARROW = {tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum}
_FLOAT32 = tf.float32.as_datatype_enum
_UNTOUCHABLE = {"Bitcast", "DecodeRaw", "XlaCallModule"}


@dataclass(frozen=True)
class MixedFloat16(Repair[Program, Node]):
    name = "mixed_float16"

    #: The lowest float type that the source computes in.
    precision: str

    def find(self, program: Program) -> list[Node]:
        is_narrow = self.precision in ("float16", "bfloat16")
        return [node for node in program.nodes() if is_narrow and _narrow_attrs(node)]

    def why_not(self, program: Program, nodes: Sequence[Node]) -> str | None:
        fixed = [node.name for node in nodes if node.op in _UNTOUCHABLE]
        return f"the type of {listed(fixed, 3)} is not a matter of precision" if fixed else None

    def rewrite(self, program: Program, nodes: Sequence[Node]) -> str:
        for node in nodes:
            _widen(node)
        for variable, value in program.state.items():
            if variable.attrs["dtype"].type == _FLOAT32:
                program.state[variable] = value.astype(np.float32)
        return f"computes in float32 what the source computes in {self.precision}"


def _narrow_attrs(node: Node) -> list[str]:
    return [name for name, attr in node.attrs.items() if _NARROW & {attr.type, *attr.list.type}]


def _widen(node: Node) -> None:
    for name in _narrow_attrs(node):
        attr = node.attrs[name]
        if node.op == "Const":
            node.attrs = constant(node.name, node.array.astype(np.float32)).attrs
        else:
            node.set(
                **{name: _FLOAT32 if attr.type else [_FLOAT32 if t in _NARROW else t for t in attr.list.type]}
            )
    if node.op == "Cast" and node.attrs["SrcT"] == node.attrs["DstT"]:
        node.forward(*node.inputs)
