"""The source as the check runs it: as it is, unless TensorFlow cannot give its answers that way."""

from __future__ import annotations

import tempfile
from pathlib import Path

import tensorflow as tf

from modelbuild_formats import LoadedModel, Repairs
from modelbuild_tf.frozen.importing import import_source
from modelbuild_tf.frozen.loading import load
from modelbuild_tf.frozen.saving import save
from modelbuild_tf.graph import Graph, Node, placeholder
from modelbuild_tf.graph.ops import is_random
from modelbuild_tf.graph.sessions import all_nodes
from modelbuild_tf.needs import Needs
from modelbuild_tf.op_defs import names_detection
from modelbuild_tf.program import Program
from modelbuild_tf.repairs import GRAPH_REPAIRS
from modelbuild_tf.repairs.channels_first import is_channels_first
from modelbuild_tf.sources.source import Source

#: Without these there is no answer to compare with, or no way to one.
_UNAVOIDABLE = {"augmentation", "detection_stand_in", "tf1_variables"}


def open_reference(source: Source) -> LoadedModel:
    if not any(_is_suspect(graph_def) for graph_def in source.graph_defs()):
        return source.open()
    compiled: list[Node] = []
    repairs = Repairs(off=set(GRAPH_REPAIRS) - _UNAVOIDABLE)
    model = import_source(source, Needs(), repairs, edit=lambda program: compiled.extend(_compile(program)))
    if not compiled and set(repairs.made) <= {"tf1_variables"}:
        return source.open()
    # It stays until the stage's scratch folder goes, since a reset reads it again.
    save(model, folder := Path(tempfile.mkdtemp()))
    return load(folder)


def _is_suspect(graph_def: tf.compat.v1.GraphDef) -> bool:
    return any(names_detection(function.attr) for function in graph_def.library.function) or any(
        is_channels_first(node.op, node.attr) or is_random(node) for node in all_nodes(graph_def)
    )


def _compile(program: Program) -> list[Node]:
    """Leave each channels-first op to XLA, which has it for CPUs. So that repair is checked, not trusted."""
    nodes = [node for node in program.nodes() if is_channels_first(node.op, node.attrs)]
    for node in nodes:
        inner, operands = node.copy(), node.inputs
        arguments = [placeholder("operand", value.dtype, value.shape) for value in operands]
        inner.inputs, inner.after = [argument.output for argument in arguments], []
        node.become("PartitionedCall", operands, Tin=[value.dtype for value in operands], Tout=inner.dtypes)
        node.attrs["_XlaMustCompile"] = yes = tf.compat.v1.AttrValue(b=True)
        node.bodies["f"] = [Graph(arguments, inner.outputs, attrs={"_XlaMustCompile": yes, "_noinline": yes})]
    return nodes
