"""The `.mlrt` folder: its files, and the manifest that vouches for them. See docs/mlrt-format.md."""

from __future__ import annotations

import dataclasses
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

from modelbuild_formats import Interface
from modelbuild_mlrt.errors import BundleError, damaged

VERSION = 1

MANIFEST = "manifest.json"
BYTECODE = "serialized_mlrt.mlir.mlrt"
LIBRARY = "library.pb"
WEIGHTS = "weights.bin"
#: In the bytecode's place, until the module is lowered.
KEYED_MODULE = "module.mlir"
LOOP_FORMS = "loop_forms.mlir"

# Loading runs those of these functions that the bytecode has, in this order.
CREATE_OPS = "_tfrt_fallback_init"
INITIALIZE_VARIABLES = "_initialize_variables"
INITIALIZE_TABLES = "_initialize_tables"
COMPUTE_INVARIANTS = "_tfrt_resource_init"
INITIALIZERS = (CREATE_OPS, INITIALIZE_VARIABLES, INITIALIZE_TABLES, COMPUTE_INVARIANTS)


@dataclass(frozen=True)
class Weight:
    """A tensor in the weights file, and the slot of the resource array that it is loaded into."""

    slot: int
    dtype: str
    shape: list[int]
    offset: int
    size: int
    crc32: int
    #: Whether it can be freed once the model has loaded.
    load_only: bool


@dataclass(frozen=True)
class Manifest:
    #: Each signature is the bytecode function of that name.
    interface: Interface
    weights: tuple[Weight, ...]
    #: The SHA-256 of the keyed module, which recorded costs must name.
    module: str
    #: How it was compiled, for people: the report's `mlrt` field.
    summary: Mapping[str, Any]
    #: The CRC-32 of the bytecode and of the library, by file name.
    checksums: Mapping[str, int]

    def write(self, folder: Path) -> None:
        fields = {"version": VERSION, **dataclasses.asdict(self)}
        text = json.dumps({**fields, "crc32": _checksum(fields)}, indent=1)
        (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        if not (folder / MANIFEST).is_file():
            reason = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise BundleError(f"{folder} is not an MLRT bundle: {reason}", hint="name the .mlrt folder")
        try:
            fields = json.loads(_read(folder, MANIFEST))
            if fields["version"] > VERSION:
                raise BundleError(
                    f"the bundle has version {fields['version']}, and this modelbuild reads up to {VERSION}",
                    hint="upgrade modelbuild",
                    code="newer_format",
                )
            if fields.pop("crc32") != _checksum(fields):
                raise damaged(f"{MANIFEST} does not match its checksum")
            return cls(
                Interface.from_json(fields["interface"]),
                tuple(Weight(**entry) for entry in fields["weights"]),
                fields["module"],
                fields["summary"],
                fields["checksums"],
            )
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise damaged(f"{MANIFEST} cannot be read ({type(error).__name__}: {error})") from None

    def read_file(self, folder: Path, name: str) -> bytes:
        """The bytecode or the library, verified."""
        data = _read(folder, name)
        if zlib.crc32(data) != self.checksums.get(name):
            raise damaged(f"{name} does not match its checksum")
        return data


def is_bundle(path: Path) -> bool:
    """True also for a bundle that has lost one of these files, so that its error can say so."""
    return (path / BYTECODE).is_file() or (path.suffix == ".mlrt" and (path / MANIFEST).is_file())


def open_file(folder: Path, name: str) -> BufferedReader:
    try:
        return (folder / name).open("rb")
    except (FileNotFoundError, IsADirectoryError):
        raise damaged(f"{name} is missing") from None
    except OSError as error:
        message = f"cannot read {folder / name}: {error.strerror}"
        raise BundleError(message, hint="make the whole folder readable") from None


def _read(folder: Path, name: str) -> bytes:
    with open_file(folder, name) as file:
        return file.read()


def _checksum(fields: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())
