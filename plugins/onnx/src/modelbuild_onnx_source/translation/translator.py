"""Walks a graph, and gives each node to its op."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir
import tensorflow as tf

from modelbuild_onnx_source import ops  # noqa: F401  Importing it fills the table.
from modelbuild_onnx_source.files import op_name
from modelbuild_onnx_source.ports import type_name
from modelbuild_onnx_source.translation import fusions, schemas, shape_arithmetic, sizes, table
from modelbuild_onnx_source.translation.refusals import Misfit, Refusals, Unsupported
from modelbuild_onnx_source.translation.table import Loops, Site
from modelbuild_onnx_source.translation.values import Value
from modelbuild_tf.toolkit import cause

_TYPE_ATTRIBUTES = {"dtype", "output_datatype", "output_dtype", "to"}


class _Refused(Exception):
    """A graph's outputs depend on a node whose refusal has been noted."""


@dataclass
class Translation:
    """What all the graphs and functions of one model share."""

    model: ir.Model
    #: Types to compute in, in place of others, by name.
    substitutes: dict[str, str] = field(default_factory=dict)
    loops: Loops = field(default_factory=Loops)
    #: Every op is to be quantized to integers.
    integers: bool = False
    refusals: Refusals = field(default_factory=Refusals)

    def run(self, given: Mapping[ir.Value, Value]) -> list[Any]:
        """The model's outputs. `given` has its inputs, and any initializers that are to be replaced."""
        scope = _Scope(self, self.model.opset_imports)
        scope.values.update({port: self.substituted(value) for port, value in given.items()})
        try:
            return scope.run(self.model.graph)
        except _Refused:
            raise self.refusals.error() from None

    def constant(self, tensor: Any) -> Value:
        if tensor.dtype == ir.DataType.STRING:
            raise Unsupported("is not supported on strings")
        return self.substituted(Value(tensor.numpy()))

    def substituted(self, value: Value) -> Value:
        substitute = self.substitutes.get(value.type_name)
        return value if substitute is None else value.cast(self.dtype(value.type_name))

    def dtype(self, name: str) -> Any:
        try:
            return tf.as_dtype(self.substitutes.get(name, name))
        except TypeError:
            raise Unsupported(f"is not supported on the type {name}") from None


@dataclass
class _Scope:
    """The main graph or one call of a function, with the subgraphs in it."""

    translation: Translation
    opsets: Mapping[str, int]
    #: The attributes of the call.
    arguments: Mapping[str, ir.Attr] = field(default_factory=dict)
    #: The nodes whose functions are being followed, outermost first.
    callers: tuple[ir.Node, ...] = ()
    values: dict[ir.Value, Any] = field(default_factory=dict)

    @property
    def integers(self) -> bool:
        return self.translation.integers

    def run(self, graph: ir.Graph, *inputs: Any) -> list[Any]:
        self.values.update(zip(graph.inputs, inputs, strict=False))
        for node in graph:
            for output in node.outputs:
                self.values.pop(output, None)
            self._visit(node)
        return self._read(graph.outputs)

    def _read(self, ports: Sequence[ir.Value | None]) -> list[Any]:
        for port in ports:
            if port is not None and port not in self.values:
                if port.producer() or port.const_value is None:
                    raise _Refused
                self.values[port] = self.translation.constant(port.const_value)
        return [None if port is None else self.values[port] for port in ports]

    def _visit(self, node: ir.Node) -> None:
        try:
            if not self._is_acceptable(node):
                raise _Refused
            inputs = self._read(node.inputs)
            while inputs and inputs[-1] is None:
                inputs.pop()
            with tf.name_scope(_scope_name(node)) if not self.callers else contextlib.nullcontext():
                results = self._fused(node) or self.apply(node, inputs)
            if len(results) < _used_outputs(node):
                raise Unsupported(f"is not supported with {_used_outputs(node)} outputs")
            self.values.update(zip(node.outputs, results, strict=False))
        except _Refused:
            self._look_inside(node)
        except Unsupported as reason:
            self._refuse(node, reason)
        except (IndexError, TypeError, ValueError, ZeroDivisionError, tf.errors.OpError) as error:
            self._refuse(node, Misfit(f"cannot take {self._describe(node)}: {_cause(error)}"))

    def _fused(self, node: ir.Node) -> tuple[Value] | None:
        if node.domain or any(isinstance(self.values.get(port), list) for port in node.inputs if port):
            return None
        return next(((value,) for fuse in fusions.FUSIONS if (value := fuse(node, self))), None)

    def apply(self, node: ir.Node, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """A node's outputs for these inputs."""
        opset, attributes = self._opset(node), self._attributes(node)
        if function := self.translation.model.functions.get(node.op_identifier()):
            return self._call(function, node, inputs)
        schema = schemas.schema_of(node, opset)
        if not (op := table.find(op_name(node), opset)):
            if not (function := schemas.body(schema, node, attributes, inputs)):
                raise Unsupported(f"is not supported on {self._describe(node)}")
            return self._call(function, node, inputs)

        arguments = {name: self._argument(name, attribute) for name, attribute in attributes.items()}
        site = Site(opset, len(node.outputs), _used_outputs(node), self.translation.loops)
        has_graphs = any(each.type == ir.AttributeType.GRAPH for each in attributes.values())
        if op.pure and not has_graphs and all(map(_is_constant, inputs)):
            with tf.init_scope():
                return op(inputs, arguments, site)
        if results := shape_arithmetic.follow(op_name(node), inputs, functools.partial(self.apply, node)):
            return results
        results = op(inputs, arguments, site)
        if schema and not has_graphs and not any(isinstance(value, list) for value in (*inputs, *results)):
            _learn_shapes(schema, node, attributes, inputs, results)
        return results

    def _call(self, function: ir.Function, node: ir.Node, inputs: Sequence[Any]) -> tuple[Any, ...]:
        if node in self.callers:
            raise Unsupported("calls itself")
        absent = [None] * (len(function.inputs) - len(inputs))
        return tuple(self._inside(function, node).run(function.graph, *inputs, *absent))

    def _inside(self, function: ir.Function, node: ir.Node) -> _Scope:
        defaults = {name: each for name, each in function.attributes.items() if each.value is not None}
        opsets = {**self.opsets, **function.opset_imports}
        return _Scope(self.translation, opsets, defaults | self._attributes(node), (*self.callers, node))

    def _opset(self, node: ir.Node) -> int:
        return self.opsets.get(node.domain, 1)

    def _attributes(self, node: ir.Node) -> dict[str, ir.Attr]:
        """With references to the call's attributes filled in."""
        attributes = {}
        for name, attribute in node.attributes.items():
            if attribute.ref_attr_name is None:
                attributes[name] = attribute
            elif given := self.arguments.get(attribute.ref_attr_name):
                attributes[name] = ir.Attr(name, given.type, given.value)
        return attributes

    def _argument(self, name: str, attribute: ir.Attr) -> Any:
        if attribute.type == ir.AttributeType.GRAPH:
            return functools.partial(self.run, attribute.value)
        if attribute.type == ir.AttributeType.TENSOR:
            return self.translation.constant(attribute.value)
        if attribute.type == ir.AttributeType.INT and name in _TYPE_ATTRIBUTES:
            code = attribute.value
            return self.translation.dtype(type_name(ir.DataType(code))) if code else None
        return attribute.value

    def _is_acceptable(self, node: ir.Node) -> bool:
        """Note what is wrong with a node, whatever its inputs are."""
        if node.op_identifier() in self.translation.model.functions:
            return True
        given = {name: attribute.value for name, attribute in self._attributes(node).items()}
        if op := table.find(op_name(node), self._opset(node)):
            faults = op.faults(given)
        elif schemas.has_body(schema := schemas.schema_of(node, self._opset(node))):
            unknown = [name for name in given if name not in schema.attributes]
            faults = [Unsupported(f"is not supported with the attribute `{name}`") for name in unknown]
        else:
            version = f" in opset {self._opset(node)}" if op_name(node) in table.OPS else ""
            faults = [Unsupported(f"is not supported{version}")]
        for fault in faults:
            self._refuse(node, fault)
        return not faults

    def _look_inside(self, node: ir.Node) -> None:
        """Find what else would be refused, in the graphs of a node that cannot be translated."""
        function = self.translation.model.functions.get(node.op_identifier())
        graphs = [
            each.value for each in self._attributes(node).values() if each.type == ir.AttributeType.GRAPH
        ]
        places = [(self, graph) for graph in graphs]
        if function and node not in self.callers:
            places.append((self._inside(function, node), function.graph))
        for scope, graph in places:
            for inner in graph:
                scope._is_acceptable(inner)
                scope._look_inside(inner)

    def _refuse(self, node: ir.Node, reason: Unsupported) -> None:
        caller = (*self.callers, node)[0]
        name = op_name(node) + (f", in {op_name(caller)}," if self.callers else "")
        self.translation.refusals.add(name, _place(caller), reason)

    def _describe(self, node: ir.Node) -> str:
        values = [self.values.get(port) for port in node.inputs if port]
        return ", ".join(f"{x.type_name} {list(x.shape)}" for x in values if isinstance(x, Value)) or "this"


def _learn_shapes(
    schema: Any,
    node: ir.Node,
    attributes: Mapping[str, ir.Attr],
    inputs: Sequence[Any],
    results: Sequence[Any],
) -> None:
    unsized = {
        index: value
        for index, value in enumerate(results)
        if value is not None and not value.origin and not sizes.is_static(value.shape) and value not in inputs
    }
    known = {dim for value in inputs if value is not None for dim in value.shape}
    if any(dim not in known for value in unsized.values() for dim in value.shape if not isinstance(dim, int)):
        for index, shape in schemas.output_shapes(schema, node, attributes, inputs).items():
            if index in unsized and len(shape) == unsized[index].rank:
                unsized[index].learn(shape)


def _place(node: ir.Node) -> str:
    return str(node.name or next((value.name for value in node.outputs if value.name), node.op_type))


def _scope_name(node: ir.Node) -> str:
    """The node's name as TensorFlow allows it, so that layers are known by it in reports."""
    return re.sub(r"[^A-Za-z0-9_./-]", "_", _place(node)).strip("_/-") or "node"


def _used_outputs(node: ir.Node) -> int:
    used = [index for index, value in enumerate(node.outputs) if value.uses() or value.is_graph_output()]
    return max(used, default=0) + 1


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, list) else value is None or value.is_constant


def _cause(error: Exception) -> str:
    return re.sub(r"\{\{function_node .*?\}\} ", "", cause(error)).split(" for '{{node")[0]
