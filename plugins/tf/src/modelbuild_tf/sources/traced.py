"""Sources that are Python objects, whose functions are traced: Keras models and exported functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import LoadedModel
from modelbuild_tf.graph import Node, constant
from modelbuild_tf.graph.reading import Locations
from modelbuild_tf.graph.sessions import writes_state
from modelbuild_tf.graph.writing import Names
from modelbuild_tf.sources.protos import users_frame
from modelbuild_tf.sources.source import Entry, Input, Source, failed_call


@dataclass
class TracedSource(Source):
    """Add each signature with `trace`."""

    #: The object that keeps the variables alive.
    owner: object
    #: Names for variables, by the id of their handles, where there are better ones than their own.
    variable_names: Mapping[int, str] = field(default_factory=dict)
    #: Whether the user's own Python runs. Only then are AutoGraph and the nodes' lines worth their time.
    has_user_code: bool = False
    _functions: dict[str, Any] = field(default_factory=dict)
    _input_order: dict[str, list[str]] = field(default_factory=dict)
    #: Captured variables and tables, by shared name: how to read each.
    _reads: dict[str, Callable[[], Iterable[tf.Tensor]]] = field(default_factory=dict)
    _resources: dict[int, Node] = field(default_factory=dict)
    _names: Names = field(default_factory=Names)

    def trace(
        self, name: str, call: Callable[..., Mapping[str, Any]], specs: Mapping[str, tf.TensorSpec]
    ) -> None:
        """`call` takes the inputs by position, and returns the outputs by name."""
        output_names: list[str] = []

        def flat_call(*inputs: tf.Tensor) -> list[tf.Tensor]:
            outputs = call(*inputs)
            output_names[:] = outputs
            return [tf.convert_to_tensor(output) for output in outputs.values()]

        function = self._functions[name] = tf.function(
            flat_call, autograph=self.has_user_code
        ).get_concrete_function(*specs.values())
        inputs = {
            key: Input(tensor.name, tensor.dtype, tensor.shape)
            for key, tensor in zip(specs, function.inputs, strict=False)
        }
        outputs = {key: tensor.name for key, tensor in zip(output_names, function.outputs, strict=True)}
        self._input_order[name] = list(inputs)
        self.entries.append(Entry(name, inputs, outputs, [op.name for op in function.graph.control_outputs]))

    def graph(self, entry: Entry) -> tuple[tf.compat.v1.GraphDef, Locations]:
        function = self._functions[entry.name]
        graph_def = function.graph.as_graph_def(add_shapes=True)
        node_defs = {node.name: node for node in graph_def.node}
        variables = {id(variable.handle): variable for variable in function.variables}
        stand_ins = function.inputs[len(entry.inputs) :]
        for captured, stand_in in zip(function.captured_inputs, stand_ins, strict=True):
            name, key = stand_in.op.name, id(captured)
            if captured.dtype == tf.resource and key not in self._resources:
                self._resources[key] = (
                    self._variable(variables[key])
                    if key in variables
                    else self._table(captured, _find_lookup(name, graph_def.node, graph_def.library))
                )
            node = self._resources.get(key) or constant(name, captured.numpy(), captured.dtype)
            node_defs[name].CopyFrom(tf.compat.v1.NodeDef(name=name, op=node.op, attr=node.attrs))
        return graph_def, _locations(function.graph) if self.has_user_code else {}

    def graph_defs(self) -> list[tf.compat.v1.GraphDef]:
        return [function.graph.as_graph_def() for function in self._functions.values()]

    def saved_values(self, resources: Sequence[Node]) -> dict[Node, list[NDArray[Any]]]:
        reads = {node: self._reads[node.attrs["shared_name"].s.decode()] for node in resources}
        return {
            node: [np.asarray(part.numpy(), part.dtype.as_numpy_dtype) for part in read()]
            for node, read in reads.items()
        }

    def open(self) -> LoadedModel:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        return _TracedModel(self.entries, self._functions, self._input_order)

    def _variable(self, variable: tf.Variable) -> Node:
        name = self._names.claim(
            self.variable_names.get(id(variable.handle), variable.name).removesuffix(":0")
        )
        self._reads[name] = lambda: [
            tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)
        ]
        return Node.make(name, "VarHandleOp", shared_name=name, dtype=variable.dtype, shape=variable.shape)

    def _table(self, handle: tf.Tensor, lookup: Any) -> Node:
        if lookup is None:
            raise BuildError(
                "the model uses a resource that is neither a variable nor a table to look things up in",
                hint="export it as a SavedModel with a signature",
                code="unsupported_resource",
            )
        name, key, value = self._names.claim("table"), lookup.attr["Tin"].type, lookup.attr["Tout"].type
        self._reads[name] = lambda: tf.raw_ops.LookupTableExportV2(
            table_handle=handle, Tkeys=key, Tvalues=value
        )
        return Node.make(name, "HashTableV2", shared_name=name, key_dtype=key, value_dtype=value)


def _find_lookup(handle: str, nodes: Iterable[Any], library: Any) -> Any:
    """A node that reads a table. Only such a node tells the types of the table's keys and values."""
    for node in nodes:
        inputs = [name for name in node.input if not name.startswith("^")]
        if handle not in inputs:
            continue
        if node.op == "LookupTableFindV2":
            return node
        called = {attr.func.name for attr in node.attr.values()}
        for function in (function for function in library.function if function.signature.name in called):
            argument = function.signature.input_arg[inputs.index(handle) - len(inputs)]
            if found := _find_lookup(argument.name, function.node_def, library):
                return found
    return None


def name_outputs(outputs: Any, names: Sequence[str] = ()) -> dict[str, Any]:
    """Name the tensors of a result by their dict keys, else by `names`, else by position."""
    leaves = [(path, leaf) for path, leaf in _leaves(outputs, ()) if leaf is not None]
    if len(names) != len(leaves):
        names = [f"output_{index}" for index in range(len(leaves))]
    distinct = Names()
    return {
        distinct.claim("_".join(map(str, path)) if any(isinstance(key, str) for key in path) else name): leaf
        for (path, leaf), name in zip(leaves, names, strict=True)
    }


def _leaves(structure: Any, path: tuple[str | int, ...]) -> list[tuple[tuple[str | int, ...], Any]]:
    """In the order of `tf.nest.flatten`."""
    children: list[tuple[str | int, Any]]
    if isinstance(structure, Mapping):
        children = [(str(key), structure[key]) for key in sorted(structure)]
    elif isinstance(structure, list | tuple):
        children = list(zip(getattr(structure, "_fields", range(len(structure))), structure, strict=True))
    else:
        return [(path, structure)]
    return [leaf for key, child in children for leaf in _leaves(child, (*path, key))]


def _locations(graph: tf.Graph) -> Locations:
    """The lines of the user's own layers. Frames outside the traced call are this program's."""
    locations = {}
    for operation in graph.get_operations():
        stack = [(frame.filename, frame.lineno) for frame in reversed(list(operation.traceback or ()))]
        inside = next((index for index, (file, _) in enumerate(stack) if "modelbuild_tf" in file), 0)
        if location := users_frame(stack[:inside]):
            locations[f"{operation.name}@"] = location
    return locations


class _TracedModel(LoadedModel):
    def __init__(
        self, entries: list[Entry], functions: Mapping[str, Any], order: Mapping[str, list[str]]
    ) -> None:
        self._entries = {entry.name: entry for entry in entries}
        self._functions = functions
        self._input_order = order
        state = [variable for function in functions.values() for variable in function.variables]
        self._saved = [
            (variable, tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype))
            for variable in state
        ]

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        entry, function = self._entries[signature], self._functions[signature]
        arguments = entry.arguments(inputs)
        tensors = [
            tf.constant(arguments[name], entry.inputs[name].dtype) for name in self._input_order[signature]
        ]
        try:
            results = function(*tensors)
        except tf.errors.OpError as error:
            raise failed_call(error) from error
        by_tensor = {tensor.name: result for tensor, result in zip(function.outputs, results, strict=True)}
        return {name: np.asarray(by_tensor[tensor].numpy()) for name, tensor in entry.outputs.items()}

    def reset(self) -> None:
        for variable, value in self._saved if self._has_state else ():
            variable.assign(value)

    @functools.cached_property
    def _has_state(self) -> bool:
        return any(writes_state(function.graph.as_graph_def()) for function in self._functions.values())
