"""The calibration samples that refinements use: some to fit on, and others to be judged by."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from modelbuild_formats import Call, read_calls
from modelbuild_quant.lite.aliases import without_aliases
from modelbuild_quant.lite.float_model import FloatModel

_MEMORY = 2**26
_FEWEST, _MOST = 16, 128
#: One in so many is held out, if there are twice that.
_HELD_OUT = 4


@dataclass(frozen=True)
class Samples:
    """Calls to the signature of the model's first subgraph."""

    fitting: Sequence[Call]
    judging: Sequence[Call]

    @classmethod
    def read(cls, folder: Path, source: FloatModel) -> Samples | None:
        """A bounded number of them, or None if that signature has none."""
        names = [each.signatureKey.decode() for each in source.model.signatureDefs if each.subgraphIndex == 0]

        def calls() -> Iterator[Call]:
            return (
                call
                for call in without_aliases(read_calls(folder), source.aliases)
                if call.signature in names[:1]
            )

        count = largest = 0
        for count, call in enumerate(calls(), 1):  # noqa: B007
            largest = max(largest, sum(values.nbytes for values in call.tensors.values()))
        if not count:
            return None
        most = min(_MOST * (4 if source.is_small else 1), max(_MEMORY // max(largest, 1), _FEWEST))
        if source.interface.state:
            in_order = list(itertools.islice(calls(), most))
            return cls(in_order, in_order)
        # Shuffled, since files are often sorted by class.
        order = np.random.default_rng(0).permutation(count)[:most].tolist()
        picked = set(order)
        by_number = {number: call for number, call in enumerate(calls()) if number in picked}
        chosen = [by_number[number] for number in order]
        held_out = len(chosen) // _HELD_OUT
        return cls(chosen[held_out:], chosen[:held_out]) if held_out > 1 else cls(chosen, chosen)
