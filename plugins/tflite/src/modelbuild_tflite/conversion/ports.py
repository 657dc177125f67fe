"""Puts signatures, inputs and outputs in the source's order. The converter shuffles all three."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from modelbuild import BuildError
from modelbuild_formats import Interface, Tensor, listed
from modelbuild_tflite.flatbuffer import Model, add_aliases


def order_ports(model: Model, interface: Interface) -> None:
    add_aliases(model, interface.aliases)
    by_name = {definition.signatureKey.decode(): definition for definition in model.signatureDefs}
    model.signatureDefs = _in_order(by_name, interface.signatures)
    for signature, definition in zip(interface.signatures, model.signatureDefs, strict=True):
        subgraph = model.subgraphs[definition.subgraphIndex]
        definition.inputs, subgraph.inputs = _entries(definition.inputs, signature.inputs)
        definition.outputs, subgraph.outputs = _entries(definition.outputs, signature.outputs)
    _make_primary(model, by_name[interface.signature().name])


def unsized_inputs(interface: Interface) -> list[str]:
    """Those with an unknown dimension other than the batch."""
    inputs = (port for signature in interface.signatures for port in signature.inputs)
    return [port.name for port in inputs if port.shape is None or None in port.shape[1:]]


def _entries(entries: list[Any], ports: Sequence[Tensor]) -> tuple[list[Any], list[int]]:
    ordered = _in_order({entry.name.decode(): entry for entry in entries}, ports)
    return ordered, [entry.tensorIndex for entry in ordered]


def _in_order(by_name: dict[str, Any], wanted: Sequence[Any]) -> list[Any]:
    if lost := [each.name for each in wanted if each.name not in by_name]:
        raise BuildError(
            f"the converter lost {listed(lost)} from the model's signatures",
            hint="select fewer `source.signatures`, or remove the `converter_flags` that change them",
            code="conversion_failed",
        )
    return [by_name[each.name] for each in wanted]


def _make_primary(model: Model, default: Any) -> None:
    """Apps that name no signature run subgraph 0. No op refers to a signature's subgraph."""
    index, subgraphs = default.subgraphIndex, model.subgraphs
    if any(definition.subgraphIndex == 0 for definition in model.signatureDefs):
        subgraphs[0], subgraphs[index] = subgraphs[index], subgraphs[0]
        for definition in model.signatureDefs:
            definition.subgraphIndex = {0: index, index: 0}.get(
                definition.subgraphIndex, definition.subgraphIndex
            )
