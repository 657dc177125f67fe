"""The target key `preprocessing`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from modelbuild import UsageError, option

_HIGHEST_SAMPLE_RATE = 768_000


@dataclass(frozen=True)
class Preprocessing:
    """How images, audio and tables become the model's input: `(value - mean) / std`."""

    mean: tuple[float, ...] = option((0.0,), "One number, or one for each channel. Pixels are 0 to 255.")
    std: tuple[float, ...] = option((1.0,), "One number, or one for each channel.")
    resize: Literal["stretch", "crop"] = option(
        "stretch", "How an image gets the model's size: `crop` keeps its proportions, and its middle."
    )
    color: Literal["rgb", "bgr"] = option("rgb", "The order of an image's channels.")
    sample_rate: int | None = option(None, "The model's rate in Hz, to which audio is resampled.")

    def __post_init__(self) -> None:
        if not (self.mean and all(map(math.isfinite, self.mean))):
            raise UsageError("`mean` needs finite numbers", hint="write, for example, `mean: 127.5`")
        if not (self.std and all(0 < value < math.inf for value in self.std)):
            raise UsageError("`std` needs numbers above 0", hint="for pixels from 0 to 1, write `std: 255`")
        if len({len(self.mean), len(self.std)} - {1}) > 1:
            raise UsageError(
                f"`mean` has {len(self.mean)} numbers, and `std` has {len(self.std)}",
                hint="give each one number, or one for each channel",
            )
        if self.sample_rate is not None and not 0 < self.sample_rate <= _HIGHEST_SAMPLE_RATE:
            raise UsageError(
                f"`sample_rate` is {self.sample_rate}",
                hint=f"give Hz, such as 16000, up to {_HIGHEST_SAMPLE_RATE}",
            )

    @property
    def changes_values(self) -> bool:
        """Whether `mean` or `std` does anything."""
        return any(self.mean) or any(value != 1 for value in self.std)
