"""The ways to read a source."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.api.options import File
from modelbuild.api.stages import Importer, Stage
from modelbuild.plan.graph import PartOfFolder
from modelbuild.plugins.registry import Registry

#: In an artifact's folder, what stands for the target's name.
ARTIFACT_PREFIX = "model."


@dataclass(frozen=True)
class Reading:
    """One way to get a source into a format. With no importer, it is an artifact that has it already."""

    produces: str
    importer: type[Importer] | None = None
    #: Which of the importer's `formats` the source has.
    kind: str = ""
    #: The part of an artifact to read, if not all.
    path: str = ""


def recognise(registry: Registry, path: Path) -> list[Reading]:
    """Every way to read a file, by its content. If there is none, say why."""
    readings, refusals = [], []
    for importer in registry.importers.entries.values():
        try:
            if found := importer.recognise(path):
                readings.append(Reading(importer.produces, importer, found))
        except BuildError as refusal:
            refusals.append(refusal)
        except OSError:
            raise
        except Exception as error:  # One importer's fault must not keep the others from their files.
            refusals.append(registry.blame(error))
    if readings:
        return readings
    refusals.sort(key=lambda refusal: refusal.code == "plugin_fault")
    if refusals and refusals[0].code != "plugin_fault":
        raise refusals[0]
    if diagnosis := registry.hook.modelbuild_diagnose_source(path=path):
        raise diagnosis
    faults = [*registry.faults, *(refusal.message for refusal in refusals)]
    raise UsageError(
        "\n".join((f"{path} is not in any format that an importer recognises", *faults)),
        hint=f"if it is one of these, say which with `source.format`: {', '.join(format_names(registry))}",
        code="unknown_format",
        key="source",
    )


def recognise_argument(registry: Registry, path: Path) -> list[Reading]:
    """The same for a file that was named on the command line, where any fault is one of usage."""
    if not path.exists():
        raise UsageError(f"no such file: {path}", hint="give a model's file or folder", code="missing_file")
    try:
        return recognise(registry, path)
    except BuildError as error:
        raise UsageError(error.message, hint=error.hint, code=error.code) from None


def named(registry: Registry, name: str, path: str = "") -> list[Reading]:
    """Every way to read the format that `source.format` names."""
    readings = [
        Reading(importer.produces, importer, known, path)
        for importer in registry.importers.entries.values()
        for known in importer.formats
        if known.casefold() == name.casefold()
    ]
    if not readings:
        hint = did_you_mean(name, format_names(registry))
        raise UsageError(
            f"unknown source format `{name}`", hint=hint, code="unknown_format", key="source.format"
        )
    return readings


def of_artifact(registry: Registry, format: str) -> list[Reading]:
    """Every way to read another target's artifact by its format."""
    importers = (each for each in registry.importers.entries.values() if each.consumes == format)
    return [Reading(format), *(Reading(each.produces, each, "".join(each.formats[:1])) for each in importers)]


def of_artifact_files(registry: Registry, stage: Stage, kind: str | None) -> list[Reading]:
    """Every way to read the files that a stage promises: as `source.format` says, or by their suffixes."""
    files = [name for name in stage.writes if name.startswith(ARTIFACT_PREFIX)]
    if kind and files:
        return named(registry, kind, files[0])
    return [reading for file in files for reading in by_name(registry, file, file)]


def by_name(registry: Registry, name: str, path: str = "") -> list[Reading]:
    """Every way to read a file that is yet to be made. The longest suffix wins, and "" is for none."""
    folded = name.casefold()
    matches = [
        (len(suffix), Reading(importer.produces, importer, found, path))
        for importer in registry.importers.entries.values()
        for suffix, found in importer.suffixes.items()
        if (folded.endswith(suffix) if suffix else "." not in name)
    ]
    longest = max((length for length, _ in matches), default=0)
    readings = [reading for length, reading in matches if length == longest]
    for importer in registry.importers.entries.values():
        # One that declares no suffixes may still go by the name. No file can exist at this path.
        with contextlib.suppress(Exception):
            if not importer.suffixes and (kind := importer.recognise(Path(os.devnull, name))):
                readings.append(Reading(importer.produces, importer, kind, path))
    return readings


def needed_part(importer: type[Importer] | None, path: Path) -> File:
    names = importer.files_needed(path) if importer and path.is_dir() else None
    return File(path.absolute()) if names is None else PartOfFolder(path.absolute(), tuple(sorted(names)))


def format_names(registry: Registry) -> list[str]:
    return sorted({name for importer in registry.importers.entries.values() for name in importer.formats})
