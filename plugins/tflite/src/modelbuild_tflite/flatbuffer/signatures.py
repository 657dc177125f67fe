"""A model's signatures."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from modelbuild_formats import Interface, Signature, Tensor
from modelbuild_tflite.flatbuffer.reading import Model, dtype_name, indices, shape_of


def describe(model: Model, previous: Interface | None = None) -> Interface:
    """The model's signatures, with their types, shapes and scales, in the subgraphs' positional order.

    What a flatbuffer does not say (bounds, state, repairs, ...) is kept from `previous`.
    """
    bounds = {
        (signature.name, tensor.name): tensor.bounds
        for signature in (previous.signatures if previous else ())
        for tensor in signature.inputs
    }
    signatures = []
    for definition in model.signatureDefs:
        name, subgraph = definition.signatureKey.decode(), model.subgraphs[definition.subgraphIndex]
        inputs = _ports(subgraph, definition.inputs, subgraph.inputs)
        inputs = tuple(dataclasses.replace(port, bounds=bounds.get((name, port.name))) for port in inputs)
        signatures.append(Signature(name, inputs, _ports(subgraph, definition.outputs, subgraph.outputs)))
    return dataclasses.replace(previous or Interface(()), signatures=tuple(signatures))


def find_aliases(model: Model) -> dict[str, str]:
    """Each signature that has the subgraph and ports of an earlier one, with that one's name."""
    firsts: dict[tuple[object, ...], str] = {}
    aliases = {}
    for definition in model.signatureDefs:
        name = definition.signatureKey.decode()
        ports = [(port.name, port.tensorIndex) for port in definition.inputs + definition.outputs]
        if (first := firsts.setdefault((definition.subgraphIndex, *ports), name)) != name:
            aliases[name] = first
    return aliases


def add_aliases(model: Model, aliases: Mapping[str, str]) -> None:
    """Give signatures second names. `aliases` has the form that `find_aliases` gives."""
    by_name = {definition.signatureKey.decode(): definition for definition in model.signatureDefs}
    for alias, original in aliases.items():
        if original in by_name:
            model.signatureDefs.append(copy.deepcopy(by_name[original]))
            model.signatureDefs[-1].signatureKey = alias.encode()


def _ports(subgraph: Any, entries: list[Any], order: list[int]) -> tuple[Tensor, ...]:
    order = indices(order)
    # In files older than `hasRank`, an empty shape is a scalar's.
    ranks_are_marked = any(tensor.hasRank for tensor in subgraph.tensors)
    ports = []
    for entry in sorted(entries, key=lambda entry: order.index(entry.tensorIndex)):
        tensor = subgraph.tensors[entry.tensorIndex]
        sizes = shape_of(tensor)
        ranked = sizes or tensor.hasRank or not ranks_are_marked
        shape = tuple(None if size < 0 else size for size in sizes) if ranked else None
        ports.append(Tensor(entry.name.decode(), dtype_name(tensor), shape, *_scale_and_zero_point(tensor)))
    return tuple(ports)


def _scale_and_zero_point(tensor: Any) -> tuple[float, int] | tuple[None, None]:
    parameters = tensor.quantization
    if parameters is None or parameters.scale is None or "int" not in dtype_name(tensor):
        return None, None
    if len(parameters.scale) != 1 or not parameters.scale[0]:
        return None, None
    return float(parameters.scale[0]), next(iter(indices(parameters.zeroPoint)), 0)
