"""What rounding in each float type can do to a result."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild_formats import Interface


@dataclass(frozen=True)
class Precision:
    """Shares of a magnitude. docs/checks.md says how they make up a channel's tolerance."""

    name: str
    #: The gap between 1 and the next value of the type.
    epsilon: float
    #: Allowed in any channel, as a share of that channel's magnitude.
    relative: float
    #: Allowed in a channel that is near zero, as a share of its output's magnitude.
    floor: float
    #: The most that a model's measured sensitivity can add, as a share of its output's magnitude.
    ceiling: float
    #: How far each input is moved, to measure that sensitivity.
    nudge: float
    #: The multiple of a nudge's effect that is allowed. An artifact rounds in every op, not only once.
    gain: float

    @property
    def is_narrow(self) -> bool:
        return self.name.endswith("16")


_COARSEST_FIRST = (
    Precision("bfloat16", 2**-7, relative=4e-2, floor=1e-2, ceiling=2e-1, nudge=2**-7, gain=4),
    Precision("float16", 2**-10, relative=1e-2, floor=2e-3, ceiling=5e-2, nudge=2**-10, gain=4),
    Precision("float32", 2**-23, relative=1e-4, floor=1e-5, ceiling=1e-2, nudge=2**-20, gain=32),
    Precision("float64", 2**-52, relative=1e-9, floor=1e-12, ceiling=1e-6, nudge=2**-49, gain=32),
)


def precision_of(*types: str) -> Precision:
    """The coarsest of these types; float32 if none is a float."""
    return next((each for each in _COARSEST_FIRST if each.name in types), None) or precision_of("float32")


def is_quantized(interface: Interface) -> bool:
    return interface.quantization not in (None, "none")
