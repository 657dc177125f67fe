"""The shape of a refinement, and what it has to work with."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench


@dataclass(frozen=True)
class Proposal:
    variant: Variant
    #: The keys of the layers that it changed.
    layers: Collection[str]


@dataclass(frozen=True)
class Refinement:
    #: As the report gives it.
    name: str
    modes: tuple[str, ...]
    #: Another variant that may be better than this one, or None if there is nothing to try.
    propose: Callable[[Variant, Bench], Proposal | None]
    #: It is kept if it leaves less than this share of the error. One that costs speed has to do more.
    leaves: float = 0.99
