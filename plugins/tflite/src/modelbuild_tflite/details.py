"""What a `tflite.model` keeps under its interface's `details`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    #: Whether the source was itself a `.tflite` file.
    imported: bool = False


@dataclass(frozen=True)
class TfliteDetails:
    """Read it with `interface.details_as(TfliteDetails)`. The export writes it."""

    runtime: str = "litert"
    #: For Micro: the smallest tensor arena that the model needs, if that is known.
    arena_bytes: int | None = None
