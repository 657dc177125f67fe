"""For the need `float32`: a model that computes in float64 computes in float32.

Its inputs and outputs keep their type, so that its callers need no change, unless `float32_ports` is needed.

Before: x(double) -> MatMul(double) -> y
After:  x(double) -> Cast -> MatMul(float) -> Cast(double) -> y
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Node, Value
from modelbuild_tf.lowering import retyping
from modelbuild_tf.program import Program

_TYPES = {tf.float64: tf.float32, tf.complex128: tf.complex64}


@dataclass(frozen=True)
class Float64(Repair[Program, Node]):
    name = "float64"

    keeps_ports: bool

    def find(self, program: Program) -> list[Node]:
        nodes = retyping.nodes_with(program, _TYPES)
        only_casts = all(node.op in ("Placeholder", "Cast") for node in nodes)
        return [] if only_casts and self.keeps_ports else nodes

    def why_not(self, program: Program, nodes: Sequence[Node]) -> str | None:
        sizes = {node.name: np.abs(node.array) for node in nodes if node.op == "Const"}
        most = np.finfo(np.float32).max
        if huge := [name for name, size in sizes.items() if (np.isfinite(size) & (size > most)).any()]:
            return f"{listed(huge, 3)} is too large for float32"
        return retyping.obstacle(nodes)

    def rewrite(self, program: Program, nodes: Sequence[Node]) -> str:
        graphs = program.graphs if self.keeps_ports else []
        ports = {node for graph in graphs for node in graph.arguments if node.output.dtype in _TYPES}
        wanted = [[value.dtype for value in graph.results] for graph in graphs]
        retyping.retype(program, [node for node in nodes if node not in ports], _TYPES)
        for graph, dtypes in zip(graphs, wanted, strict=True):
            given = (node.output for node in graph.arguments if node in ports)
            graph.replace({value: _cast(value, _TYPES[value.dtype]) for value in given})
            graph.results = list(map(_cast, graph.results, dtypes))
        return "computes in float32 what the source computes in float64"


def _cast(value: Value, dtype: tf.DType) -> Value:
    if value.dtype == dtype:
        return value
    name = f"{value.node.name}/as_{dtype.name}"
    return Node.make(name, "Cast", [value], SrcT=value.dtype, DstT=dtype, _output_shapes=[value.shape]).output
