"""`interface.json`: what a model takes and gives, whatever its format."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from modelbuild import BuildError, did_you_mean
from modelbuild_formats.landmarks import Landmarks
from modelbuild_formats.records import known_fields
from modelbuild_formats.versioned import read_versioned, write_versioned

VERSION = 1

Record = TypeVar("Record")


@dataclass(frozen=True)
class Tensor:
    """An input, an output or a variable."""

    name: str
    #: NumPy's name for the type, or `string` or `bfloat16`.
    dtype: str
    #: None stands for an unknown dimension or, in place of the tuple, an unknown rank.
    shape: tuple[int | None, ...] | None
    #: For a quantized tensor: real = scale * (stored - zero_point).
    scale: float | None = None
    zero_point: int | None = None
    #: The least and greatest values that an input can take, if known, as for an embedding's indices.
    bounds: tuple[float, float] | None = None
    #: `resource` for an input that the model receives as a variable.
    kind: str = "parameter"


@dataclass(frozen=True)
class Signature:
    """One entry point. Inputs and outputs have the source's names, in their positional order."""

    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


@dataclass(frozen=True)
class CommonDetails:
    """The `details` of an interface that mean the same in every format."""

    #: See `Interface.aliases`.
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: The names in an artifact's folder that count towards its size.
    shipped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Interface:
    """The description that sits beside a model in a stage's folder."""

    signatures: tuple[Signature, ...]
    #: Variables that calls write.
    state: tuple[Tensor, ...] = ()
    #: The lowest float type that the source computes in.
    precision: str = "float32"
    #: The quantization mode that was applied, if any.
    quantization: str | None = None
    #: Why results cannot be compared (random ops, custom ops), if they cannot.
    unchecked: str | None = None
    #: Names of the repairs made so far.
    repairs: tuple[str, ...] = ()
    #: JSON data that is particular to one format. Use it through `details_as` and `with_details`.
    details: Mapping[str, Any] = field(default_factory=dict)
    #: Where each signature changes course, if the importer read the graph for that.
    landmarks: tuple[Landmarks, ...] = ()

    def signature(self, name: str | None = None) -> Signature:
        """The named signature; by default `serving_default`, or else the first."""
        by_name = {signature.name: signature for signature in self.signatures}
        if name is None:
            return by_name.get("serving_default", self.signatures[0])
        if name not in by_name:
            hint = did_you_mean(name, by_name)
            raise BuildError(f"the model has no signature `{name}`", hint=hint, code="unknown_signature")
        return by_name[name]

    def landmarks_of(self, signature: str) -> Landmarks:
        """Those of a signature, which are empty if its graph was not read."""
        return next((each for each in self.landmarks if each.signature == signature), Landmarks(signature))

    @property
    def aliases(self) -> Mapping[str, str]:
        """For each signature that repeats another, as Keras's `serve` does, the name of that other."""
        return self.details_as(CommonDetails).aliases

    def details_as(self, record: type[Record]) -> Record:
        """Read `details` into a frozen dataclass, whose fields are JSON data and have defaults."""
        return record(**known_fields(record, self.details))

    def with_details(self, record: Any) -> Interface:
        """A copy with this dataclass's fields added to `details`."""
        return dataclasses.replace(self, details={**self.details, **dataclasses.asdict(record)})

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def write(self, folder: Path) -> None:
        write_versioned(folder / "interface.json", VERSION, self.to_json())

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Interface:
        signatures = tuple(
            Signature(entry["name"], _tensors(entry["inputs"]), _tensors(entry["outputs"]))
            for entry in data["signatures"]
        )
        state, landmarks = (
            _tensors(data.get("state", [])),
            map(Landmarks.from_json, data.get("landmarks", [])),
        )
        nested = {"signatures": signatures, "state": state, "landmarks": tuple(landmarks)}
        return cls(**{**known_fields(cls, data), **nested})

    @classmethod
    def read(cls, path: Path) -> Interface:
        """Read the file itself, or the one in a folder."""
        return cls.from_json(read_versioned(path / "interface.json" if path.is_dir() else path, VERSION))


def _tensors(entries: list[dict[str, Any]]) -> tuple[Tensor, ...]:
    return tuple(Tensor(**known_fields(Tensor, entry)) for entry in entries)
