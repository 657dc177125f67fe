"""TensorFlow's kernels, made callable for one loaded model."""

from __future__ import annotations

import hashlib
import re
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from modelbuild_mlrt import nodes, tf_internals
from modelbuild_mlrt.errors import ExecutionError
from modelbuild_mlrt.runtime import requests
from modelbuild_mlrt.runtime.interpreter import Values
from modelbuild_mlrt.tf_internals import (
    AttrValue,
    ConfigProto,
    FunctionDef,
    FunctionDefLibrary,
    KernelFailure,
    NodeDef,
    execute,
)

Kernel = Callable[[Values], Values]

_FAILED_NODE = re.compile(r"\{\{node ([^}]+)\}\}")
_MARKUP = re.compile(r"\s*(\[\[.*?\]\]|\{\{.*?\}\}|\[Op:.*?\]|Stack trace for op definition(?s:.*))")
# What unrolling adds to the names of a loop's nodes.
_TURN = re.compile(r"\.turn\d+$")
_RESOURCE = tf.resource.as_datatype_enum

#: For each group of TensorFlow's cached kernels, how many unloaded models have left some in it.
_unloaded: Counter[str] = Counter()
# Forgetting a group makes loaded models set their own kernels in it up again, so it waits for several.
_MOST_UNLOADED = 8


def _without_grappler() -> bytes:
    config = ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return bytes(config.SerializeToString())


class KernelFactory:
    """TensorFlow's function names and resource containers are process-wide; this gives a model its own."""

    def __init__(self, library: FunctionDefLibrary) -> None:
        self._scope = f"mlrt{uuid.uuid4().hex}"
        self._functions = {function.signature.name: function for function in library.function}
        self._shared_names = _names_by_content(self._functions)
        self._registered: list[str] = []
        #: The groups of TensorFlow's cached kernels in which this model has some that no other can use.
        self._kernel_groups: set[str] = set()
        #: The handles of its variables and tables.
        self._handles: dict[str, Any] = {}
        for function in library.function:
            for node in function.node_def:
                self._move_into_scope(node)
            self._register(function)

    def create(self, name: str, node: NodeDef) -> Kernel:
        """The kernel for a node. Its failures are reported under `name`."""
        if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
            function = self._functions[node.attr["f"].func.name]
            if node.op == "PartitionedCall" and not self._must_go_by_name(function):
                return self._call_on_this_thread(name, function, can_repeat=True)
            return _call_by_name(name, function)
        self._move_into_scope(node)
        if (attributes := _eager_attributes(node)) is None:
            self._register(function := _function_of_one_node(f"node_{len(self._registered)}", node))
            if _is_seeded(node):
                return _call_by_name(name, function, names_nodes=False)
            return self._call_on_this_thread(name, function, can_repeat=False)
        kernel = _kernel(name, node.op, attributes, len(nodes.output_ports(node)))
        if "container" not in node.attr:
            return kernel
        self._kernel_groups.add(tf_internals.kernel_group(node.op, attributes))
        return self._noting_handles(kernel, node.name)

    def release(self) -> None:
        """Free the model's functions, variables, tables and kernels."""
        for handle in self._handles.values():
            execute("DestroyResourceOp", [handle], ("ignore_lookup_error", True), 0)
        for name in self._registered:
            tf_internals.remove_function(name)
        for group in self._kernel_groups:
            _unloaded[group] += 1
            if _unloaded[group] >= _MOST_UNLOADED:
                del _unloaded[group]
                tf_internals.forget_kernels(group)

    def _must_go_by_name(self, function: FunctionDef) -> bool:
        """Only then does XLA compile it, and does a seeded generator outlast `forget_kernels`."""
        library = {function.signature.name: function for function in self._functions.values()}
        used = nodes.reachable_functions([function.signature.name], library)
        return "_XlaMustCompile" in function.attr or any(
            _is_seeded(node) for each in used for node in each.node_def
        )

    def _call_on_this_thread(self, name: str, function: FunctionDef, *, can_repeat: bool) -> Kernel:
        """Call a function through an op, which saves the two thread switches of calling it by name."""
        signature = function.signature
        attributes = (
            "Tin", [argument.type for argument in signature.input_arg],
            "Tout", [argument.type for argument in signature.output_arg],
            "f", signature.name,
            "config_proto", _without_grappler(),
        )  # fmt: skip
        self._kernel_groups.add(tf_internals.kernel_group("StatefulPartitionedCall", attributes))
        through_op = _kernel(name, "StatefulPartitionedCall", attributes, len(signature.output_arg))
        if not can_repeat:
            return through_op
        by_name = _call_by_name(name, function)

        def kernel(inputs: Values) -> Values:
            try:
                return through_op(inputs)
            except ExecutionError:
                pass
            # Only the slower way says which of the function's nodes failed.
            return by_name(inputs)

        return kernel

    def _noting_handles(self, kernel: Kernel, name: str) -> Kernel:
        handles = self._handles

        def noting(inputs: Values) -> Values:
            outputs = kernel(inputs)
            if outputs and outputs[0].dtype is tf.resource:
                handles[name] = outputs[0]
            return outputs

        return noting

    def _register(self, function: FunctionDef) -> None:
        function.signature.name = self._scoped(function.signature.name)
        tf_internals.add_function(function)
        self._registered.append(function.signature.name)

    def _move_into_scope(self, node: NodeDef) -> None:
        for reference in nodes.function_references(node):
            if reference.name in self._functions:
                reference.name = self._scoped(reference.name)
        if node.op in self._functions:
            node.op = self._scoped(node.op)
        elif _has_container(node):
            node.attr["container"].s = self._scope.encode()

    def _scoped(self, name: str) -> str:
        return self._shared_names.get(name) or f"{self._scope}_{name}"


def _names_by_content(library: Mapping[str, FunctionDef]) -> dict[str, str]:
    """For what XLA compiles. TensorFlow keeps that code for ever, by name, so a later load must reuse it."""
    names = {}
    for name in (name for name, function in library.items() if "_XlaMustCompile" in function.attr):
        used = nodes.reachable_functions([name], library)
        inner = (node for each in used for node in each.node_def if node.op not in library)
        if not any(_is_seeded(node) or _has_container(node) for node in inner):
            names.update({each.signature.name: _digest(each.signature.name, library) for each in used})
    return names


def _digest(name: str, library: Mapping[str, FunctionDef]) -> str:
    parts = (
        each.SerializeToString(deterministic=True) for each in nodes.reachable_functions([name], library)
    )
    return f"mlrt{hashlib.sha256(b''.join(parts)).hexdigest()[:32]}_{name}"


def _has_container(node: NodeDef) -> bool:
    return any(entry.name == "container" for entry in nodes.definition(node).attr)


def _kernel(
    name: str, op: str, attributes: tuple[Any, ...], num_outputs: int, names_nodes: bool = False
) -> Kernel:
    def kernel(inputs: Values) -> Values:
        if request := requests.CURRENT.get():
            requests.raise_if_stopped()
        try:
            return execute(op, inputs, attributes, num_outputs, request and request.cancellation)
        except (KernelFailure, tf.errors.OpError) as failure:
            requests.raise_if_stopped()
            inner = _FAILED_NODE.search(failure.message)
            node = _TURN.sub("", inner[1] if inner and names_nodes else name)
            raise ExecutionError(node, _MARKUP.sub("", failure.message).strip()) from None

    return kernel


def _call_by_name(name: str, function: FunctionDef, *, names_nodes: bool = True) -> Kernel:
    return _kernel(name, function.signature.name, (), len(function.signature.output_arg), names_nodes)


def _is_seeded(node: NodeDef) -> bool:
    return any(name in node.attr and node.attr[name].i for name in ("seed", "seed2"))


def _eager_attributes(node: NodeDef) -> tuple[Any, ...] | None:
    """The attributes as `execute` takes them, or None if the node needs a function of its own."""
    definition = nodes.definition(node)
    ports = nodes.input_ports(node) + nodes.output_ports(node)
    if definition.is_stateful and all(port.dtype != _RESOURCE for port in ports):
        # The state is in the kernel, as a random op's is, and equal eager ops share one kernel.
        return None
    attributes: list[Any] = []
    for entry in definition.attr:
        if entry.name in node.attr:
            if "func" in entry.type or "tensor" in entry.type:
                return None
            attributes += entry.name, _python_value(node.attr[entry.name], entry.type)
    return tuple(attributes)


def _python_value(value: AttrValue, kind: str) -> Any:
    element = kind.removeprefix("list(").removesuffix(")")
    field = {"string": "s", "int": "i", "float": "f", "bool": "b"}.get(element, element)
    items = [getattr(value, field)] if element == kind else list(getattr(value.list, field))
    if element == "shape":
        items = [None if shape.unknown_rank else [dim.size for dim in shape.dim] for shape in items]
    return items[0] if element == kind else items


def _function_of_one_node(name: str, node: NodeDef) -> FunctionDef:
    function = FunctionDef(signature={"name": name, "is_stateful": True})
    body = function.node_def.add(name="op", op=node.op, attr=node.attr)
    for index, port in enumerate(nodes.input_ports(node)):
        body.input.append(function.signature.input_arg.add(name=f"input{index}", type=port.dtype).name)
    for index, port in enumerate(nodes.output_ports(node)):
        output = function.signature.output_arg.add(name=f"output{index}", type=port.dtype)
        function.ret[output.name] = f"op:{port.label}"
    function.signature.control_output.append("op")
    function.control_ret["op"] = "op"
    return function
