"""Making nodes compute in another float type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import tensorflow as tf

from modelbuild_formats import listed
from modelbuild_tf.graph import Node, constant
from modelbuild_tf.graph.ops import TABLES
from modelbuild_tf.program import Program

#: For each type to replace, the one that replaces it.
Types = Mapping[tf.DType, tf.DType]

_UNTOUCHABLE = {"Bitcast", "DecodeRaw", "XlaCallModule", *TABLES}


def nodes_with(program: Program, types: Types) -> list[Node]:
    return [node for node in program.nodes() if _attrs_with(node, types)]


def obstacle(nodes: Sequence[Node]) -> str | None:
    fixed = [node.name for node in nodes if node.op in _UNTOUCHABLE]
    return f"the type of {listed(fixed, 3)} is not a matter of precision" if fixed else None


def retype(program: Program, nodes: Sequence[Node], types: Types) -> None:
    numbers = {old.as_datatype_enum: new.as_datatype_enum for old, new in types.items()}
    for node in nodes:
        if node in program.state:
            new = types[tf.as_dtype(node.attrs["dtype"].type)]
            program.state[node] = program.state[node].astype(new.as_numpy_dtype)
        if node.op == "Const":
            node.attrs = constant(node.name, node.array.astype(types[node.output.dtype].as_numpy_dtype)).attrs
        for name in _attrs_with(node, types):
            attr = node.attrs[name]
            node.set(**{name: numbers.get(attr.type) or [numbers.get(each, each) for each in attr.list.type]})
    for node in nodes:
        if node.op == "Cast" and node.attrs["SrcT"] == node.attrs["DstT"]:
            node.become("Identity", node.inputs, T=node.attrs["DstT"].type)


def _attrs_with(node: Node, types: Types) -> list[str]:
    numbers = {dtype.as_datatype_enum for dtype in types}
    return [name for name, attr in node.attrs.items() if numbers & {attr.type, *attr.list.type}]
