"""Joining a program's signatures into one GraphDef, and describing it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import Interface, Signature, Tensor
from modelbuild_formats.toolkit import with_landmarks
from modelbuild_tf import op_defs
from modelbuild_tf.analysis.aliases import find_aliases
from modelbuild_tf.analysis.comparability import unchecked_reason
from modelbuild_tf.analysis.dataflow import flows
from modelbuild_tf.details import TfDetails
from modelbuild_tf.frozen.model import FrozenModel, FrozenSignature, Variable
from modelbuild_tf.graph import Node, Value
from modelbuild_tf.graph.writing import GraphWriter
from modelbuild_tf.lowering.resources import shared_name
from modelbuild_tf.program import EntryGraph, Program
from modelbuild_tf.sources.source import INPUT_VARIABLE


def assemble(program: Program, details: TfDetails, precision: str, repairs: Sequence[str]) -> FrozenModel:
    writer = GraphWriter()
    signatures = {signature.entry.name: _write(signature, writer) for signature in program.signatures}
    writer.add([*program.initializers, *program.state])
    state = sorted(program.state.items(), key=lambda item: item[0].name)
    nodes = program.nodes()
    custom_ops = tuple(op_defs.custom(node.op for node in nodes).values())
    interface = Interface(
        tuple(map(_describe, program.signatures)),
        state=tuple(
            Tensor(node.name, tf.as_dtype(node.attrs["dtype"].type).name, value.shape)
            for node, value in state
        ),
        precision=precision,
        unchecked=unchecked_reason(nodes),
        repairs=tuple(repairs),
    ).with_details(replace(details, op_defs=custom_ops, aliases=find_aliases(program.signatures)))
    interface = with_landmarks(interface, flows(program))
    variables = tuple(Variable(node.name, writer.names[node], value) for node, value in state)
    initializers = tuple(writer.names[node] for node in program.initializers)
    return FrozenModel(writer.graph_def, interface, signatures, variables, initializers, writer.locations)


def _write(signature: EntryGraph, writer: GraphWriter) -> FrozenSignature:
    graph = signature.graph
    outputs = {
        name: Node.make(
            f"outputs/{name}", "Identity", [value], graph.effects, T=value.dtype, _output_shapes=[value.shape]
        )
        for name, value in zip(signature.entry.outputs, graph.results, strict=True)
    }
    writer.add([*graph.arguments, *outputs.values()])
    variables = {shared_name(node): node for node in graph.nodes() if node.op == "VarHandleOp"}
    handles = {
        name: variables.get(f"{INPUT_VARIABLE}{signature.entry.name}/{name}") for name in signature.inputs
    }
    return FrozenSignature(
        feeds={name: writer.tensor_name(node.output) for name, node in signature.inputs.items()},
        fetches={name: writer.tensor_name(node.output) for name, node in outputs.items()},
        targets=tuple(writer.names[node] for node in graph.effects),
        handles={name: writer.tensor_name(node.output) for name, node in handles.items() if node},
    )


def _describe(signature: EntryGraph) -> Signature:
    entry = signature.entry
    inputs = (
        _tensor(name, node.output, kind=entry.inputs[name].kind) for name, node in signature.inputs.items()
    )
    outputs = map(_tensor, entry.outputs, signature.graph.results)
    return Signature(entry.name, tuple(inputs), tuple(outputs))


def _tensor(name: str, value: Value, **facts: Any) -> Tensor:
    if value.dtype in (tf.resource, tf.variant):
        raise BuildError(
            f"`{name}` is a {value.dtype.name} handle, and a model's inputs and outputs must be tensors",
            hint="choose other `source.inputs` or `source.outputs`",
            code="unsupported_signature",
        )
    return Tensor(name, value.dtype.name, None if value.shape.rank is None else tuple(value.shape), **facts)
