"""`layers.json`: what each layer loses to quantization, which a failed check quotes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from modelbuild_check.files import LAYERS
from modelbuild_formats import read_versioned, write_versioned

_VERSION = 1


@dataclass(frozen=True)
class LayerLoss:
    """One quantized layer, under the name that `quantization.skip` knows it by."""

    name: str
    #: The error at the layer's own output, relative to that output.
    error: float
    #: The error that it causes at the model's outputs, if that was measured.
    effect: float | None = None

    @property
    def blame(self) -> float:
        """The figure that layers are ranked by."""
        return self.error if self.effect is None else self.effect


def write_layers(folder: Path, layers: Iterable[LayerLoss]) -> None:
    """Write `layers.json` into a quantizer's output, with the layers in the model's order."""
    write_versioned(folder / LAYERS, _VERSION, {"layers": list(map(dataclasses.asdict, layers))})


def read_layers(path: Path) -> list[LayerLoss]:
    entries = read_versioned(path, _VERSION)["layers"]
    return [LayerLoss(entry["name"], entry["error"] or 0.0, entry.get("effect")) for entry in entries]
