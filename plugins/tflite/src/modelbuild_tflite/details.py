"""What a `tflite.model` keeps under its interface's `details`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    #: Whether the source was itself a `.tflite` file.
    imported: bool = False


@dataclass(frozen=True)
class TfliteDetails:
    """Read it with `interface.details_as(TfliteDetails)`."""

    runtime: str = "litert"
    #: `gpu` once the GPU accelerator has accepted the model.
    accelerator: str = "cpu"
    #: For Micro: the smallest tensor arena that the model needs, if that is known.
    arena_bytes: int | None = None
    #: Set by a quantizer: no later stage may add an op that computes in float.
    integer_only: bool = False


@dataclass(frozen=True)
class FoldedPreprocessing:
    """The `preprocessing` that a task moved into the model, whose one input then takes RGB pixels."""

    #: One for each of the source's channels. Empty if nothing was moved.
    folded_mean: tuple[float, ...] = ()
    folded_std: tuple[float, ...] = ()
    folded_bgr: bool = False
