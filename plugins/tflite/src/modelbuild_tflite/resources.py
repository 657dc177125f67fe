"""Finds a model's variables and tables, and what its ops do to them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model


@dataclass
class Resource:
    """A variable or a table, however many handles lead to it."""

    name: str
    is_table: bool
    #: The names of the ops that receive it.
    users: set[str] = field(default_factory=set)
    #: A tensor with a variable's type and shape, if any op reads or assigns it.
    value: Any = None
    #: The static shapes that it is read and assigned with.
    shapes: set[tuple[int, ...]] = field(default_factory=set)


def find_resources(model: Model) -> list[Resource]:
    """Every resource, by name. Handles are followed into loops and branches."""
    resources: dict[object, Resource] = {}
    called = {index for _, op in flatbuffer.operators(model) for index in _callees(model, op)}
    for index in range(len(model.subgraphs)):
        if index not in called:
            _walk(model, index, {}, resources, frozenset())
    return sorted(resources.values(), key=lambda resource: resource.name)


def variables(model: Model) -> list[Resource]:
    return [resource for resource in find_resources(model) if not resource.is_table]


def _callees(model: Model, op: Any) -> tuple[int, ...]:
    options = op.builtinOptions
    if isinstance(options, flatbuffer.schema.WhileOptionsT):
        indices = (options.condSubgraphIndex, options.bodySubgraphIndex)
    elif isinstance(options, flatbuffer.schema.IfOptionsT):
        indices = (options.thenSubgraphIndex, options.elseSubgraphIndex)
    else:
        return ()
    return tuple(index for index in indices if 0 <= index < len(model.subgraphs))


def _walk(
    model: Model,
    index: int,
    arguments: dict[int, Resource],
    resources: dict[object, Resource],
    callers: frozenset[int],
) -> dict[int, Resource]:
    """Note the uses in one subgraph. Arguments, and the results that it returns, are by position."""
    if index in callers:
        return {}
    subgraph = model.subgraphs[index]
    handles = {tensor: arguments[place] for place, tensor in enumerate(subgraph.inputs) if place in arguments}
    for op in subgraph.operators:
        name, options = flatbuffer.op_name(model, op), op.builtinOptions
        results: dict[int, Resource] = {}
        if name == "VAR_HANDLE" and options:
            variable = Resource((options.sharedName or b"").decode(errors="replace"), is_table=False)
            results[0] = resources.setdefault((options.container or b"", variable.name), variable)
        elif name == "HASHTABLE" and options and op.outputs:
            table = Resource(flatbuffer.node_name(subgraph.tensors[op.outputs[0]]), is_table=True)
            results[0] = resources.setdefault(options.tableId, table)
        elif callees := _callees(model, op):
            operands = op.inputs[1:] if name == "IF" else op.inputs
            passed = {place: handles[tensor] for place, tensor in enumerate(operands) if tensor in handles}
            for callee in callees:
                results |= _walk(model, callee, passed, resources, callers | {index})
        else:
            for resource in (handles[tensor] for tensor in op.inputs if tensor in handles):
                resource.users.add(name)
                if name in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
                    resource.value = subgraph.tensors[(op.inputs + op.outputs)[-1]]
                    shape = flatbuffer.indices(resource.value.shape)
                    if shape and -1 not in flatbuffer.indices(resource.value.shapeSignature):
                        resource.shapes.add(tuple(shape))
        handles |= {tensor: results[place] for place, tensor in enumerate(op.outputs) if place in results}
    return {place: handles[tensor] for place, tensor in enumerate(subgraph.outputs) if tensor in handles}
