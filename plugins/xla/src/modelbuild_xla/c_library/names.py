"""What a library's functions and parameters are called in C."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

LIBRARY, HEADER, EXAMPLE = "model.so", "model.h", "model.example.c"


@dataclass(frozen=True)
class LibraryDetails:
    """In the interface of an artifact that has a library."""

    #: What the name of each of its functions starts with.
    c_prefix: str = ""
    #: The function for each signature.
    c_functions: dict[str, str] = field(default_factory=dict)


def prefix_of(target: str) -> str:
    """Targets such as `a-b` and `a_b` get different ones, so that a program can link both."""
    if re.fullmatch(r"[A-Za-z]\w*", target, re.ASCII):
        return target
    (plain,) = identifiers("" if re.match(r"[A-Za-z]", target) else "model_", [target]).values()
    return f"{plain}_{zlib.crc32(target.encode()):08x}"


def identifiers(start: str, names: Iterable[str]) -> dict[str, str]:
    """A distinct identifier for each name. They differ in more than letter case, as macros need."""
    chosen: dict[str, str] = {}
    for name in names:
        identifier = start + re.sub(r"\W", "_", name, flags=re.ASCII)
        while identifier.upper() in map(str.upper, chosen.values()):
            identifier += "_"
        chosen[name] = identifier
    return chosen
