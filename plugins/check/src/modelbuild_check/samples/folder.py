"""A `samples` folder as this plugin writes it: the calls, and what a runner need not know about them.

`notes.jsonl` has a line for each call, and `extras/` holds its labels and other arrays that are no input.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.files import FLOAT_ONLY, REFERENCE_ONLY
from modelbuild_check.samples.tensors import LABELS
from modelbuild_formats import Call, CallsHeader, CallWriter, Interface, read_calls, write_versioned

Arrays = Mapping[str, NDArray[Any]]

_NOTED = ("origin", "samples", "rows", "about", "optional")


@dataclass(frozen=True)
class Batch:
    """One call, made of one or more of the user's samples."""

    call: Call
    #: `data`, `calibration` or `random`; or `nudge`, `pair`, `replay` or `probe`, for a variant.
    origin: str
    #: Labels and other arrays that are no input, with the samples along axis 0.
    extras: Arrays = field(default_factory=dict)
    #: How many samples it holds. A fixed batch axis may have further rows, which only fill it.
    samples: int = 1
    #: The length of the batch axis that the samples lie along, or None if a sample is a whole call.
    rows: int | None = None
    #: For a probe and its nudged copy: `Probe.about` and `Probe.optional`.
    about: str | None = None
    optional: bool = False

    @property
    def labelled(self) -> bool:
        return LABELS in self.extras

    @property
    def is_variant(self) -> bool:
        return self.origin in ("nudge", "pair", "replay", "probe")

    @property
    def is_given(self) -> bool:
        return self.origin in ("data", "calibration")

    def per_sample(self, tensor: NDArray[Any]) -> NDArray[Any]:
        """An input or output of this call, with the samples along axis 0 in place of the batch."""
        if tensor.shape[:1] == (self.rows or 1,):
            return tensor[: self.samples]
        return np.broadcast_to(tensor, (self.samples, *tensor.shape))

    def digest(self) -> bytes:
        """Equal for calls with equal inputs."""
        content = hashlib.sha256(self.call.signature.encode())
        for tensor in self.call.tensors.values():
            content.update(tensor.tobytes())
        return content.digest()


@dataclass(frozen=True)
class SamplesHeader(CallsHeader):
    #: How many samples there are: in all, by origin and by signature.
    samples: int = 0
    origins: Mapping[str, int] = field(default_factory=dict)
    signatures: Mapping[str, int] = field(default_factory=dict)
    #: The least and greatest value that was given for each float input.
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    #: How many samples, by origin, were kept from this folder for a search to tune on.
    tuning: Mapping[str, int] | None = None
    #: Whether the calibration samples among these were random.
    made_up: bool = False
    #: Whether probes were asked for.
    probes: bool = False


def write_batches(folder: Path, interface: Interface, batches: Iterable[Batch], **header: Any) -> None:
    """Write the folder, adding to its header the `samples`, `origins`, `signatures` and `ranges` seen."""
    (folder / "extras").mkdir(parents=True)
    interface.write(folder)
    origins: dict[str, int] = {}
    signatures: dict[str, int] = {}
    ranges: dict[str, tuple[float, float]] = {}
    float_only, reference_only = [], []
    with (
        CallWriter(folder, **header) as calls,
        CallWriter(folder / "extras") as extras,
        (folder / "notes.jsonl").open("w", encoding="utf-8") as notes,
    ):
        for index, batch in enumerate(batches):
            calls.write(batch.call)
            extras.write(Call(batch.call.signature, batch.extras))
            notes.write(json.dumps({name: getattr(batch, name) for name in _NOTED}) + "\n")
            if batch.origin in ("nudge", "probe"):
                float_only.append(index)
            if batch.origin == "nudge" and not batch.about:
                reference_only.append(index)
            if not batch.is_variant:
                origins[batch.origin] = origins.get(batch.origin, 0) + batch.samples
                signatures[batch.call.signature] = signatures.get(batch.call.signature, 0) + batch.samples
            if batch.is_given:
                _widen(ranges, batch.call)
        calls.header.update(
            samples=sum(origins.values()), origins=origins, signatures=signatures, ranges=ranges
        )
    write_versioned(folder / FLOAT_ONLY, 1, {"calls": float_only})
    write_versioned(folder / REFERENCE_ONLY, 1, {"calls": reference_only})


def read_batches(folder: Path) -> Iterator[Batch]:
    with (folder / "notes.jsonl").open(encoding="utf-8") as notes:
        for call, extras, note in zip(read_calls(folder), read_calls(folder / "extras"), notes, strict=True):
            yield Batch(call, extras=extras.tensors, **json.loads(note))


def _widen(ranges: dict[str, tuple[float, float]], call: Call) -> None:
    for name, tensor in call.tensors.items():
        if tensor.dtype.kind == "f" and tensor.size:  # Samples that are not finite have been refused.
            low, high = ranges.get(name, (np.inf, -np.inf))
            ranges[name] = min(low, float(tensor.min())), max(high, float(tensor.max()))
