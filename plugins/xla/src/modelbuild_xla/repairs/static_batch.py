"""An unknown batch becomes 1, in a StableHLO source or in the HLO that is made from a dynamic module.

Before: @main(%x: tensor<?x8xf32>)
After:  @main(%x: tensor<1x8xf32>)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelbuild_formats import Repair, Signature, listed
from modelbuild_tf import STATIC_BATCH
from modelbuild_xla.shapes import at_batch, has_unknown_batch


@dataclass(frozen=True)
class StaticBatch(Repair[list[Signature], str]):
    """It edits the signatures. Their modules must then be specialized to the new shapes."""

    name = STATIC_BATCH

    #: What to say, with `{}` for the names of the inputs.
    message: str

    def find(self, signatures: list[Signature]) -> list[str]:
        return [tensor.name for each in signatures for tensor in each.inputs if has_unknown_batch(tensor)]

    def rewrite(self, signatures: list[Signature], names: Sequence[str]) -> str:
        for position, signature in enumerate(signatures):
            inputs = (replace(each, shape=each.shape and at_batch(each, 1)) for each in signature.inputs)
            signatures[position] = replace(signature, inputs=tuple(inputs))
        return self.message.format(listed(names))
