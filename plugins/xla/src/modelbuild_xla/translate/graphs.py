"""A GraphDef as a module of the executor dialect."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from modelbuild import BuildError, UsageError, did_you_mean
from modelbuild_tf.toolkit import (
    GraphReader,
    GraphWriter,
    Node,
    cause,
    generic_form,
    parse_graph_def,
    placeholder,
    split_tensor_name,
)
from modelbuild_xla import modules, tensorflow_api
from modelbuild_xla.jaxlib_api import ir
from modelbuild_xla.translate.arguments import GraphPorts


def import_graph(data: bytes, ports: GraphPorts, source: str) -> str:
    graph = parse_graph_def(data, source)
    try:
        if ports.as_function:
            return _import_function_body(graph, ports.control_outputs)
        if ports.inputs or ports.results or ports.control_outputs:
            return _import_part(graph, ports)
        return _import_whole(graph, source)
    except BuildError as error:
        if error.code != "unknown_op":
            raise
        hint = "end the graph before them with -tf-output-arrays"
        raise BuildError(error.message, hint=hint, code=error.code) from error
    except tf.errors.OpError as error:
        raise BuildError(f"{source} cannot be imported: {cause(error)}", code="malformed_graph") from error


def _import_whole(graph: Any, source: str) -> str:
    text = tensorflow_api.graph_to_mlir(graph)
    if "@main" not in text:
        # TensorFlow gives an empty module for a graph that it cannot import. Our reader may know why.
        GraphReader(graph).read({}, [], [node.name for node in graph.node])
        raise BuildError(
            f"TensorFlow cannot import {source}",
            hint="import a part of it, with -tf-input-arrays and -tf-output-arrays",
            code="malformed_graph",
        )
    return text


def _import_function_body(graph: Any, control_outputs: Sequence[str]) -> str:
    arguments, returns = _by_index(graph, "_Arg"), _by_index(graph, "_Retval")
    inputs = {
        node.name: placeholder(node.name, tf.as_dtype(node.attr["T"].type), _shape(node))
        for node in arguments
    }
    if unfed := [node.name for node in returns if not node.input]:
        raise BuildError(f"the _Retval node `{unfed[0]}` has no input", code="malformed_graph")
    awaited = [name[1:] for node in returns for name in node.input[1:]]
    return _import(
        graph, inputs, {node.name: node.input[0] for node in returns}, [*control_outputs, *awaited]
    )


def _by_index(graph: Any, op: str) -> list[Any]:
    nodes = sorted((node for node in graph.node if node.op == op), key=lambda node: node.attr["index"].i)
    if (indices := [node.attr["index"].i for node in nodes]) != list(range(len(nodes))):
        raise BuildError(
            f"the graph's {op} nodes have the indices {indices}",
            hint="number them from 0, with no gap or repeat",
            code="malformed_graph",
        )
    return nodes


def _shape(node: Any) -> Any:
    stated = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
    return node.attr["shape"].shape if "shape" in node.attr else next(iter(stated), None)


def _import_part(graph: Any, ports: GraphPorts) -> str:
    for flag, entries in (("shapes", ports.shapes), ("data-types", ports.dtypes)):
        if entries and len(entries) != len(ports.inputs):
            raise UsageError(
                f"input arrays and {flag} must be of the same length, "
                f"but got {len(ports.inputs)} and {len(entries)}",
                hint=f"give one entry of -tf-input-{flag} for each of -tf-input-arrays",
            )
    nodes = _check_names(graph, ports.inputs)
    fed = GraphReader(graph).read({}, ports.inputs, []).results
    for index, (given, value) in enumerate(zip(ports.dtypes, fed, strict=False)):
        if given != (actual := tensorflow_api.dtype_name(value.dtype)):
            raise UsageError(
                f"invalid dtype at index {index}: {given}, since `{ports.inputs[index]}` is {actual}",
                hint=f"write {actual} for it in -tf-input-data-types",
            )
    inputs = {
        name: placeholder(name, value.dtype, _shape(node) if shape is None else shape)
        for name, node, value, shape in itertools.zip_longest(ports.inputs, nodes, fed, ports.shapes)
    }
    return _import(graph, inputs, {name: name for name in ports.results}, ports.control_outputs)


def _check_names(graph: Any, tensors: Sequence[str]) -> list[Any]:
    """The node of each tensor."""
    nodes = {node.name: node for node in graph.node}
    names = [split_tensor_name(tensor)[0] for tensor in tensors]
    for name in names:
        if name not in nodes:
            raise BuildError(
                f"the graph has no node `{name}`", hint=did_you_mean(name, nodes), code="unknown_node"
            )
    return [nodes[name] for name in names]


def _import(graph: Any, inputs: dict[str, Node], outputs: dict[str, str], targets: Sequence[str]) -> str:
    """TensorFlow's bindings take control outputs only from a function, so the graph becomes one."""
    _check_names(graph, [*outputs.values(), *targets])
    feeds = {name: node.output for name, node in inputs.items()}
    body = GraphReader(graph).read(feeds, outputs.values(), dict.fromkeys(targets))
    body.arguments = list(inputs.values())
    writer = GraphWriter()
    writer.add_function(body, "main")
    main = writer.graph_def.library.function[0]
    main.signature.name = "main"
    tensorflow_api.add_functions(writer.graph_def.library.function)

    module = modules.parse(generic_form(tensorflow_api.function_to_mlir(main)))
    names = {"inputs": [*inputs], "outputs": [*outputs], "control_outputs": [*targets]}
    with modules.editing(module):
        entry_function = {key: ir.StringAttr.get(",".join(each)) for key, each in names.items()}
        modules.main_of(module).attributes["tf.entry_function"] = ir.DictAttr.get(entry_function)
    return modules.with_locations(module)
