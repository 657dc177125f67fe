"""Signatures that are another's second name, as `serve` is `serving_default`'s in every Keras export.

Quantizers keep only one signature of each subgraph, so the others are set aside until they are done.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from modelbuild_formats import Call, Interface
from modelbuild_tflite.toolkit import Model, flatbuffer


def remove_aliases(model: Model) -> dict[str, str]:
    """Remove each signature that has the subgraph and ports of an earlier one. Returns that one for each."""
    aliases = flatbuffer.find_aliases(model)
    model.signatureDefs = [each for each in model.signatureDefs if each.signatureKey.decode() not in aliases]
    return aliases


def restore_aliases(model: Model, aliases: Mapping[str, str], interface: Interface) -> None:
    """Give the model all the interface's signatures, in their order."""
    flatbuffer.add_aliases(model, aliases)
    order = [signature.name for signature in interface.signatures]
    model.signatureDefs.sort(key=lambda definition: order.index(definition.signatureKey.decode()))


def without_aliases(calls: Iterable[Call], aliases: Mapping[str, str]) -> Iterator[Call]:
    """The calls, to the signatures that remain. A sample that went to both goes once."""
    last = None
    for call in calls:
        signature = aliases.get(call.signature, call.signature)
        if not (
            last
            and last.signature != call.signature
            and aliases.get(last.signature, last.signature) == signature
            and all(np.array_equal(values, last.tensors[name]) for name, values in call.tensors.items())
        ):
            yield Call(signature, call.tensors, call.reset)
            last = call
