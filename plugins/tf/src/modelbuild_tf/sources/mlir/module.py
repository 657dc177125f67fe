"""A module's signatures, variables and initializers: `@main`, or what the saved-model dialect exports."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import Repairs, decode_text, listed
from modelbuild_tf.details import TfDetails
from modelbuild_tf.graph import Graph, Node, Value, constant, placeholder
from modelbuild_tf.graph.writing import GraphWriter, Names
from modelbuild_tf.lowering.freezing import written_variables
from modelbuild_tf.options import InputSpec, SourceOptions
from modelbuild_tf.sources.mlir.functions import FunctionReader
from modelbuild_tf.sources.mlir.parsing import Op, entries, parse_module, respelled
from modelbuild_tf.sources.mlir.values import TensorType, symbols, tensor_proto, tensor_type
from modelbuild_tf.sources.selection import declared_dtype, refined_shape, require_known, short_name
from modelbuild_tf.sources.session import SessionSource, Startup
from modelbuild_tf.sources.source import INPUT_VARIABLE, Entry, Input, Source


def load(path: Path, options: SourceOptions, repairs: Repairs) -> Source:
    try:
        return _Module(respelled(decode_text(path.read_bytes())), str(path), options).source()
    except ValueError as error:
        hint = "use TensorFlow's own ops and types"
        raise BuildError(f"{path} cannot be imported: {error}", hint=hint, code="unsupported_op") from error


class _Module:
    def __init__(self, text: str, file: str, options: SourceOptions) -> None:
        self._lines, self._file, self._options = text.split("\n"), file, options
        self._module = parse_module(text, file)
        ops = self._module.blocks[0].ops
        self._functions = {op.attrs["sym_name"].value: op for op in ops if op.name == "func.func"}
        self._initializers = [
            name
            for op in ops
            if op.name.endswith(".session_initializer")
            for name in symbols(op.attrs["initializers"])
        ]
        self._writer = GraphWriter()
        self._startup: list[Node] = []
        self._globals = {
            op.attrs["sym_name"].value: self._global(op) for op in ops if op.name.endswith(".global_tensor")
        }
        self._port_attributes: dict[str, Any] = {}

    def source(self) -> SessionSource:
        exported = self._exported()
        require_known("signature", self._options.signatures, exported, "source.signatures")
        require_known("exported name", self._options.exported_names, exported, "source.exported_names")
        names = dict.fromkeys([*self._options.signatures, *self._options.exported_names] or sorted(exported))
        found = [self._entry(name, exported[name]) for name in names]
        for name in self._initializers:
            self._startup.append(Node.make(name, "NoOp", after=self._read(name, {}).effects))
        self._writer.add(self._startup)
        startup = [Startup(self._writer.names[node]) for node in self._startup]
        details = TfDetails(port_attributes=self._port_attributes)
        return SessionSource(found, self._writer.graph_def, startup, self._writer.locations, details=details)

    def _exported(self) -> dict[str, str]:
        """Each signature's function."""
        exported = {
            alias.value: name
            for name, function in self._functions.items()
            for alias in function.attrs.get("tf_saved_model.exported_names", ())
            if name not in self._initializers
        }
        public = [
            name for name, function in self._functions.items() if "sym_visibility" not in function.attrs
        ]
        if not exported and "main" not in self._functions and len(public) != 1:
            raise BuildError(
                f"{self._file} has no function `main`; it has {listed(self._functions) or 'none'}",
                hint="name the entry function @main",
                code="no_signature",
                key="source",
            )
        return exported or {"serving_default": "main" if "main" in self._functions else public[0]}

    def _global(self, op: Op) -> Value:
        name, (dtype, shape, _) = op.attrs["sym_name"].value, tensor_type(op.attrs["type"])
        name = next((alias.value for alias in op.attrs.get("tf_saved_model.exported_names", ())), name)
        handle = Node.make(name, "VarHandleOp", shared_name=name, dtype=dtype, shape=shape).output
        if "value" in op.attrs:
            value = Node.make(f"{name}/value", "Const", dtype=dtype, value=tensor_proto(op.attrs["value"]))
            self._startup.append(_assign(handle, value))
        return handle

    def _read(self, function: str, given: dict[int, Value]) -> Graph:
        for index, attrs in enumerate(_port_attrs(self._functions[function], "arg_attrs")):
            for name in symbols(attrs.get("tf_saved_model.bound_input", "")):
                if name not in self._globals:
                    raise ValueError(f"@{name} is an asset, whose file is no part of the source")
                given[index] = self._globals[name]
        return FunctionReader(self._functions, self._file).read(function, given)

    def _entry(self, signature: str, function_name: str) -> Entry:
        function = self._functions[function_name]
        arguments, attrs = function.blocks[0].arguments, _port_attrs(function, "arg_attrs")
        names = _port_names(function, "inputs", attrs, [self._written_name(value) for value in arguments])
        feeds, given, kinds, fills = {}, {}, {}, []
        for index, (name, argument) in enumerate(zip(names, arguments, strict=True)):
            if "tf_saved_model.bound_input" in attrs[index]:
                continue
            found = tensor_type(argument.type)
            kinds[name] = "resource" if found.dtype == tf.resource else "parameter"
            dtype, shape, _ = _content(name, found, self._options.inputs.get(name))
            feeds[name] = placeholder(name, dtype, shape)
            given[index] = feeds[name].output
            if found.dtype == tf.resource:
                shared = f"{INPUT_VARIABLE}{signature}/{name}"
                handle = Node.make(shared, "VarHandleOp", shared_name=shared, dtype=dtype, shape=shape).output
                fills.append(_assign(handle, feeds[name]))
                given[index] = Node.make(shared, "Identity", [handle], [fills[-1]], T=tf.resource).output
        graph = self._read(function_name, given)
        self._start_from_zeros(graph)
        result_attrs = _port_attrs(function, "res_attrs")
        output_names = _port_names(
            function, "outputs", result_attrs, [f"output_{i}" for i in range(len(graph.results))]
        )
        self._keep_attributes(signature, "inputs", names, attrs)
        self._keep_attributes(signature, "outputs", output_names, result_attrs)

        writer = self._writer
        writer.add([*feeds.values(), *graph.nodes(), *fills])
        inputs = {
            name: Input(writer.tensor_name(node.output), node.output.dtype, node.output.shape, kinds[name])
            for name, node in feeds.items()
        }
        outputs = dict(zip(output_names, map(writer.tensor_name, graph.results), strict=True))
        return Entry(signature, inputs, outputs, [writer.names[node] for node in (*fills, *graph.effects)])

    def _start_from_zeros(self, graph: Graph) -> None:
        """For variables that are written, unless a later initializer says otherwise."""
        written = written_variables(graph)
        for node in graph.nodes():
            if node in written and (shape := tf.TensorShape(node.attrs["shape"].shape)).is_fully_defined():
                zeros = np.zeros(shape, tf.as_dtype(node.attrs["dtype"].type).as_numpy_dtype)
                self._startup.insert(0, _assign(node.output, constant(f"{node.name}/zeros", zeros)))

    def _written_name(self, argument: Any) -> str:
        """What the text calls an argument, which parsing forgets."""
        if place := re.fullmatch(r'loc\("-":(\d+):(\d+)\)', str(argument.location)):
            line = self._lines[int(place[1]) - 1].encode()
            if name := re.match(rb"%([A-Za-z_][\w.]*)", line[int(place[2]) - 1 :]):
                return name[1].decode()
        return f"arg{argument.arg_number}"

    def _keep_attributes(
        self, signature: str, side: str, names: list[str], attrs: list[dict[str, Any]]
    ) -> None:
        """Sharding and replication have no place in a graph, so the interface carries them."""
        for name, port in zip(names, attrs, strict=True):
            if kept := {key: str(value) for key, value in port.items() if key.startswith("mhlo.")}:
                self._port_attributes.setdefault(signature, {"inputs": {}, "outputs": {}})[side][name] = kept


def _port_attrs(function: Op, key: str) -> list[dict[str, Any]]:
    signature = function.attrs["function_type"].value
    count = len(signature.inputs if key == "arg_attrs" else signature.results)
    return [entries(attrs) for attrs in function.attrs[key]] if key in function.attrs else [{}] * count


def _port_names(function: Op, side: str, attrs: list[dict[str, Any]], fallbacks: list[str]) -> list[str]:
    entry = entries(function.attrs.get("tf.entry_function", ()))
    listed_names = [name.strip() for name in entry[side].value.split(",")] if side in entry else []
    distinct, names = Names(), []
    for index, port in enumerate(attrs):
        path = [str(part.value) for part in port.get("tf_saved_model.index_path", ())]
        candidates = [
            "_".join(path) if not all(map(str.isdigit, path)) else "",
            short_name(listed_names[index]) if index < len(listed_names) else "",
            port["tf._user_specified_name"].value if "tf._user_specified_name" in port else "",
            fallbacks[index],
        ]
        names.append(distinct.claim(next(filter(None, candidates))))
    return names


def _content(name: str, found: TensorType, spec: InputSpec | None) -> TensorType:
    """The tensor that a caller gives for an argument."""
    if found.dtype != tf.resource:
        return found
    content = found.content or TensorType(declared_dtype(name, spec) or tf.float32, tf.TensorShape(None))
    return TensorType(content.dtype, refined_shape(name, content.shape, spec))


def _assign(handle: Value, value: Node) -> Node:
    inputs = [handle, value.output]
    return Node.make(f"{handle.node.name}/assign", "AssignVariableOp", inputs, dtype=value.output.dtype)
