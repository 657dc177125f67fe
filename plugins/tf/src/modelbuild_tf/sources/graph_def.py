"""GraphDefs, binary or text. A GraphDef does not say which nodes are its inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild import BuildError, did_you_mean
from modelbuild_formats import Repairs, listed
from modelbuild_tf import op_defs
from modelbuild_tf.graph import Node, constant, placeholder
from modelbuild_tf.graph.nodes import SHAPES
from modelbuild_tf.graph.ops import TABLES, VARIABLES, WRITES
from modelbuild_tf.graph.reading import split_tensor_name
from modelbuild_tf.graph.sessions import all_nodes, ancestors, producer_name
from modelbuild_tf.lowering.resources import refuse_too_large
from modelbuild_tf.options import InputSpec, SourceOptions
from modelbuild_tf.private import find_op_def
from modelbuild_tf.recognition import head, is_text_graph
from modelbuild_tf.sources.protos import parse_proto, read_locations
from modelbuild_tf.sources.selection import declared_dtype, short_name
from modelbuild_tf.sources.session import SessionSource, Startup
from modelbuild_tf.sources.source import Entry, Input, Source

_PLACEHOLDERS = {"Placeholder", "PlaceholderV2", "LegacyFedInput"}
_NOT_RESULTS = re.compile(r"(Ref)?(Switch|Exit|Enter)$|Assign|Apply|Restore|.*Summary")
# Up to this version, a Placeholder's empty shape meant an unknown one.
_LAST_VERSION_WITHOUT_SCALARS = 21


def parse_graph_def(data: bytes, name: Path | str) -> tf.compat.v1.GraphDef:
    """Parse the binary or the text form. Errors call the file `name`."""
    return parse_proto(data, tf.compat.v1.GraphDef(), name, is_text_graph(data[: 1 << 16]))


def load(path: Path, options: SourceOptions, repairs: Repairs) -> Source:
    if not is_text_graph(head(path)):
        refuse_too_large(path.stat().st_size)
    graph_def = parse_graph_def(path.read_bytes(), path)
    if any(node.op == op_defs.DETECTION for node in graph_def.node):
        op_defs.register([op_defs.detection_op_def()])
    specs = {short_name(name): spec for name, spec in options.inputs.items()}
    outputs = [short_name(name) for name in options.outputs] or [_only_output(graph_def, options)]
    targets = [name.removeprefix("^") for name in options.control_outputs]
    for key, names in {"inputs": list(specs), "outputs": outputs, "control_outputs": targets}.items():
        _require_nodes(graph_def, names, key)

    declared = {name: _cut(graph_def, name, spec) for name, spec in specs.items()}
    used = ancestors(graph_def, [*outputs, *targets])
    unfed = used - {producer_name(port.tensor) for port in declared.values()}
    found = sorted(node.name for node in graph_def.node if node.name in unfed and node.op in _PLACEHOLDERS)
    inputs = declared | {name: _cut(graph_def, name, InputSpec()) for name in found}
    if options.splat_constants:
        _splat_constants(graph_def)
    entry = Entry("serving_default", inputs, {name: _tensor_name(name) for name in outputs}, targets)
    locations = read_locations(options.debug_info.path) if options.debug_info else {}
    return SessionSource([entry], graph_def, _startup(graph_def, used, path), locations)


def likely_outputs(graph_def: tf.compat.v1.GraphDef) -> list[str]:
    """The nodes that nothing uses, and that compute a tensor from an input."""
    used = {producer_name(name) for node in graph_def.node for name in node.input}
    inputs = {node.name for node in graph_def.node if node.op in {*_PLACEHOLDERS, "PlaceholderWithDefault"}}
    nodes = {node.name: node for node in graph_def.node}
    ends = []
    for node in graph_def.node:
        definition = find_op_def(node.op)
        if (
            node.name in used | inputs
            or _NOT_RESULTS.match(node.op)
            or (definition and not definition.output_arg)
        ):
            continue
        # v1 control flow leaves identities of its Switches lying about.
        producer = nodes.get(producer_name(node.input[0])) if node.op == "Identity" and node.input else None
        if not (producer and producer.op == "Switch") and not re.match(
            r"gradients(_\d+)?/|save(_\d+)?/", node.name
        ):
            ends.append(node.name)
    return sorted([name for name in ends[:100] if ancestors(graph_def, [name]) & inputs] or ends)


def _only_output(graph_def: tf.compat.v1.GraphDef, options: SourceOptions) -> str:
    candidates = [name for name in likely_outputs(graph_def) if name not in options.control_outputs]
    if len(candidates) == 1:
        return candidates[0]
    raise BuildError(
        "a GraphDef does not name its outputs, and this one ends in "
        + (listed(candidates, 12) or "no tensor"),
        hint=f"list those that you want: `source.outputs: [{', '.join(candidates[:4]) or 'NODE'}]`",
        code="ambiguous_outputs",
        key="source",
    )


def _require_nodes(graph_def: tf.compat.v1.GraphDef, names: Sequence[str], key: str) -> None:
    known = {node.name for node in graph_def.node}
    for name in names:
        if producer_name(name) not in known:
            if key == "inputs":
                kind, likely = (
                    "placeholders",
                    [node.name for node in graph_def.node if node.op in _PLACEHOLDERS],
                )
            else:
                kind, likely = "last nodes", likely_outputs(graph_def)
            raise BuildError(
                f"the graph has no node `{name}`; its {kind} are {listed(likely) or 'none'}",
                hint=did_you_mean(name, known),
                code="unknown_node",
                key=f"source.{key}",
            )


def _tensor_name(name: str) -> str:
    return "{}:{}".format(*split_tensor_name(name))


def _cut(graph_def: tf.compat.v1.GraphDef, name: str, spec: InputSpec) -> Input:
    """Make a Placeholder of a tensor, whatever computed it."""
    producer, port = split_tensor_name(name)
    node_def = next(node for node in graph_def.node if node.name == producer)
    dtypes, shape = output_types(node_def, port, graph_def.versions.producer)
    if (dtype := dtypes[port] if port < len(dtypes) else declared_dtype(name, spec)) is None:
        hint = f"add `dtype` to it: `{name}: {{dtype: float32}}`"
        raise BuildError(
            f"the graph does not say what type `{name}` has",
            hint=hint,
            code="invalid_input",
            key="source.inputs",
        )
    if not shape.is_compatible_with(spec.dimensions):
        # Nothing stops a graph from being fed another shape, but what it recorded is then false.
        shape = tf.TensorShape(None)
        for node in all_nodes(graph_def):
            node.attr.pop(SHAPES, None)
    if port or len(dtypes) > 1:
        tensor = _tensor_name(name)
        node_def = graph_def.node.add(name=f"{producer}/fed_{port}")
        for node in graph_def.node:
            node.input[:] = [
                node_def.name if _tensor_name(source) == tensor else source for source in node.input
            ]
    stand_in = placeholder(node_def.name, dtype, shape)
    node_def.CopyFrom(tf.compat.v1.NodeDef(name=stand_in.name, op=stand_in.op, attr=stand_in.attrs))
    return Input(f"{node_def.name}:0", dtype, shape)


def output_types(node_def: Any, port: int, version: int) -> tuple[list[tf.DType], tf.TensorShape]:
    """The types of a node's outputs, and the shape of one, as far as a graph of this version says."""
    node = Node(node_def.name, node_def.op, attrs=dict(node_def.attr))
    shape = tf.TensorShape(None)
    if SHAPES in node.attrs and port < len(node.attrs[SHAPES].list.shape):
        shape = tf.TensorShape(node.attrs[SHAPES].list.shape[port])
    elif node.op.startswith("Placeholder") and "shape" in node.attrs:
        declared = tf.TensorShape(node.attrs["shape"].shape)
        shape = shape if declared.rank == 0 and 0 < version <= _LAST_VERSION_WITHOUT_SCALARS else declared
    if find_op_def(node.op) is None:
        return [], shape
    node.attrs = {**Node.make("", node.op).attrs, **node.attrs}
    try:
        return node.dtypes, shape
    except KeyError:
        return [], shape


def _splat_constants(graph_def: tf.compat.v1.GraphDef) -> None:
    for node in all_nodes(graph_def):
        if node.op == "Const" and (dtype := tf.as_dtype(node.attr["dtype"].type)).is_floating:
            array = tf.make_ndarray(node.attr["value"].tensor)
            if array.size > 1:
                splat = tf.make_tensor_proto(float(np.mean(array, dtype=np.float64)), dtype, array.shape)
                node.attr["value"].tensor.CopyFrom(splat)


def _startup(graph_def: tf.compat.v1.GraphDef, used: set[str], path: Path) -> list[Startup]:
    """Tables are filled by their initializers, and variables that calls write start from theirs."""
    resources = {
        node.name: node.op for node in graph_def.node if node.name in used and node.op in VARIABLES | TABLES
    }
    written: set[str] = set()
    initializers: dict[str, str] = {}
    for node in graph_def.node:
        if node.input and (resource := producer_name(node.input[0])) in resources:
            if node.name in used and WRITES.match(node.op):
                written.add(resource)
            elif node.name == f"{resource}/Assign" or re.match(r"InitializeTable|LookupTableImport", node.op):
                initializers.setdefault(resource, node.name)
    if weights := [name for name, op in resources.items() if op in VARIABLES and name not in written]:
        raise BuildError(
            f"{path} is not frozen: the values of the variables {listed(weights, 3)} are in a checkpoint",
            hint="freeze the graph with `convert_variables_to_constants`, or export a SavedModel",
            code="missing_variables",
            key="source",
        )
    for name in sorted(written - initializers.keys()):
        initializers[name] = _assign_zeros(graph_def, name)
    return [Startup(target) for target in initializers.values()]


def _assign_zeros(graph_def: tf.compat.v1.GraphDef, name: str) -> str:
    variable = next(node for node in graph_def.node if node.name == name)
    shape, dtype = tf.TensorShape(variable.attr["shape"].shape), tf.as_dtype(variable.attr["dtype"].type)
    sizes = [size or 0 for size in shape] if shape.rank else []
    zeros = constant(f"{name}/zeros", np.zeros(sizes, dtype.as_numpy_dtype))
    graph_def.node.add(name=zeros.name, op="Const", attr=zeros.attrs)
    op, key = ("AssignVariableOp", "dtype") if variable.op == "VarHandleOp" else ("Assign", "T")
    attr = {key: variable.attr["dtype"]}
    return str(
        graph_def.node.add(name=f"{name}/assign_zeros", op=op, input=[name, zeros.name], attr=attr).name
    )
