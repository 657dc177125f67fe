"""The model that a check is about: which files it has, and whether they are what ships."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from modelbuild import Output
from modelbuild_check.sizes import bytes_on_disk
from modelbuild_formats import CommonDetails, Interface


class Footprint(NamedTuple):
    """Bytes on disk, and of working memory if the backend measured that."""

    size: int
    arena: int | None


@dataclass(frozen=True)
class CheckedFile:
    """The report's `check.checked`: a model that was judged in the artifact's place."""

    stage: str
    file: str
    sha256: str
    #: The stages that made the artifact of it.
    then: tuple[str, ...] = ()

    def __str__(self) -> str:
        return (
            f"checked {self.file} of {self.stage} (sha256 {self.sha256[:12]}), before {', '.join(self.then)}"
        )


@dataclass(frozen=True)
class Artifact:
    """A model as measured. One that ships has a `footprint`, and any other a `file`."""

    interface: Interface
    footprint: Footprint | None = None
    file: CheckedFile | None = None


@dataclass(frozen=True)
class _Memory:
    arena_bytes: int | None = None


@dataclass(frozen=True)
class Subject:
    """What planning knows of that model."""

    #: The entries of its folder that make it up, unless its interface lists them in `details.shipped`.
    pattern: str
    #: The stage that writes it, if later ones make the artifact of it.
    stage: str | None = None

    @classmethod
    def of(cls, model: Output, *, ships: bool) -> Subject:
        pattern = next((name for name in model.stage.writes if name.startswith("model.")), "model.*")
        return cls(pattern, None if ships else model.stage.name)

    def measure(self, folder: Path, interface: Interface) -> Artifact:
        listed = [folder / name for name in interface.details_as(CommonDetails).shipped]
        parts = listed or sorted(folder.glob(self.pattern))
        if self.stage is None:
            size = sum(map(bytes_on_disk, parts))
            return Artifact(interface, Footprint(size, interface.details_as(_Memory).arena_bytes))
        digest = hashlib.sha256()
        for part in parts:
            for file in filter(Path.is_file, (part, *sorted(part.rglob("*")))):
                digest.update(file.read_bytes())
        names = ", ".join(part.name for part in parts)
        return Artifact(interface, file=CheckedFile(self.stage, names, digest.hexdigest()))
