"""What a model's graph says about where its behaviour changes. A check chooses its inputs by this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from modelbuild_formats.records import known_fields

#: Landmarks take an unknown dimension to be this long, where they need a number for it.
USUAL_LENGTH = 32


@dataclass(frozen=True)
class InputLandmarks:
    """The landmarks of one input, in that input's own values."""

    name: str
    #: Values on either side of which a comparison or a clamp acts differently.
    thresholds: tuple[float, ...] = ()
    #: Values that it is compared with as it is, so that no rounding decides the outcome.
    exact: tuple[float, ...] = ()
    #: Ranges that the model seems made for, or that reach a clamp behind some weights.
    spans: tuple[tuple[float, float], ...] = ()
    #: Numbers that its length is compared with.
    lengths: tuple[int, ...] = ()
    #: The first and last row of the table that it indexes.
    rows: tuple[int, int] | None = None
    #: The keys of the hash tables that it is looked up in.
    keys: tuple[str | int, ...] = ()
    #: If it holds indices that must not repeat, the shape that they index.
    distinct: tuple[int, ...] = ()
    #: Whether its values must be sorted.
    ascending: bool = False
    #: Whether its values set a size or end a loop, so that an extreme one may exhaust memory or time.
    steers: bool = False
    #: A shape that the model is known to take, if some of its dimensions are unknown.
    example: tuple[int, ...] = ()


@dataclass(frozen=True)
class Landmarks:
    """The landmarks of one signature."""

    signature: str
    inputs: tuple[InputLandmarks, ...] = ()
    #: Numbers that its state is compared with, as a count of calls would be.
    calls: tuple[int, ...] = ()
    #: A call takes about `sum(w * length**n for n, w in enumerate(work))` multiplications.
    work: tuple[float, ...] = ()
    #: Whether extreme inputs lead to ties or overflow, which sound runtimes settle differently.
    fragile: bool = False
    #: The outputs whose items are in the order of some score, so that a small error can shuffle them.
    ordered: tuple[str, ...] = ()

    def of(self, name: str) -> InputLandmarks:
        return next((each for each in self.inputs if each.name == name), InputLandmarks(name))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Landmarks:
        inputs = tuple(
            InputLandmarks(
                **{**known_fields(InputLandmarks, entry), "spans": tuple(map(tuple, entry["spans"]))}
            )
            for entry in data["inputs"]
        )
        return cls(**{**known_fields(cls, data), "inputs": inputs})
