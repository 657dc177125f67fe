"""The keys of `source` for a StableHLO or HLO file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from modelbuild import option
from modelbuild_tf import InputSpec


@dataclass(frozen=True)
class Ports:
    """What a target says about the module's arguments and results."""

    inputs: Mapping[str, InputSpec] = option(
        {}, "Shapes, constants and kinds of inputs, by name and in order."
    )
    outputs: tuple[str, ...] = option((), "The results to keep, in order. Default: all.")
