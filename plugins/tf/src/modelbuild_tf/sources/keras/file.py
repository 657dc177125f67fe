"""A Keras file's configuration, read as data so that repairs can edit it before Keras sees it."""

from __future__ import annotations

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import h5py

from modelbuild import BuildError
from modelbuild_formats import decode_text, gist
from modelbuild_tf.diagnosis import damaged, refuse_placeholder
from modelbuild_tf.recognition import HDF5_MAGIC, ZIP_MAGIC, head

WEIGHTS = "model.weights.h5"
#: An embedding given as a constant initializer makes a configuration of tens of megabytes.
MOST_CONFIG_BYTES = 1 << 28
#: Weights of 2 GB, and an optimizer's state for them.
MOST_ARCHIVE_BYTES = 1 << 33

#: An object in a configuration: a `class_name` and, as a rule, its settings under `config`.
Entry = dict[str, Any]
Container = Literal["archive", "folder", "hdf5", "json"]
_ARRAY_KEYS = {"class_name", "config", "value", "dtype"}


@dataclass
class KerasFile:
    path: Path
    container: Container
    #: Of the Keras that wrote it.
    version: str
    config: Entry
    #: The package to load it with.
    package: str = "keras"
    #: The classes and functions that the configuration may name, besides Keras's own.
    objects: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> KerasFile:
        container = container_of(path)
        read = {"hdf5": _read_hdf5, "json": _read_json}.get(container, _read_archive)
        try:
            version, config = read(path)
        except (OSError, KeyError, ValueError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
            raise damaged(path, gist(error)) from error
        if not isinstance(config, dict) or "class_name" not in config:
            raise damaged(path, "its configuration names no model")
        # Losses and metrics are not loaded, so their code is not needed.
        config.pop("compile_config", None)
        return cls(path, container, version, config)

    def entries(self) -> list[Entry]:
        """Every object that has settings: models, layers, initializers and the rest."""
        return [entry for entry in objects_in(self.config) if isinstance(entry.get("config"), dict)]

    def layers(self) -> list[Entry]:
        """The layers and ops of the model, and of the models nested in it."""
        return [layer for entry in objects_in(self.config) for layer in layers_of(entry)]

    def write_copy(self, destination: Path) -> None:
        """Write the file again, with the configuration as it is now."""
        config = json.dumps(self.config)
        if self.container == "hdf5":
            with h5py.File(shutil.copyfile(self.path, destination), "r+") as file:
                file.attrs["model_config"] = config
        elif self.container == "folder":
            shutil.copytree(self.path, destination, ignore=shutil.ignore_patterns("config.json"))
            destination.chmod(0o700)
            (destination / "config.json").write_text(config)
        else:
            with zipfile.ZipFile(self.path) as old, zipfile.ZipFile(destination, "w") as new:
                new.writestr("config.json", config)
                for name in (name for name in old.namelist() if name != "config.json"):
                    with old.open(name) as source, new.open(name, "w", force_zip64=True) as copy:
                        shutil.copyfileobj(source, copy)


def container_of(path: Path) -> Container:
    if path.is_dir():
        return "folder"
    start = head(path, len(HDF5_MAGIC))
    return "hdf5" if start == HDF5_MAGIC else "archive" if start.startswith(ZIP_MAGIC) else "json"


def objects_in(config: Any) -> Iterator[Entry]:
    """Each object of a configuration, before those inside it."""
    if isinstance(config, dict) and "class_name" in config:
        yield config
        # An array is long, and holds no objects. A model's settings could claim to be one.
        if config["class_name"] in ("__numpy__", "__tensor__") and config.keys() <= _ARRAY_KEYS:
            return
    for child in config.values() if isinstance(config, dict) else config:
        if isinstance(child, dict | list):
            yield from objects_in(child)


def layers_of(model: Entry) -> list[Entry]:
    settings = model.get("config")
    # Before Keras 2.2, a Sequential's settings were the list of its layers.
    layers = settings.get("layers") if isinstance(settings, dict) else settings
    if not isinstance(layers, list):
        return []
    return [
        layer for layer in layers if isinstance(layer, dict) and isinstance(layer.get("config"), dict | list)
    ]


def name_of(entry: Entry) -> str:
    settings = entry["config"] if isinstance(entry["config"], dict) else {}
    return str(settings.get("name") or entry.get("name") or entry["class_name"])


def _read_hdf5(path: Path) -> tuple[str, Any]:
    with h5py.File(path, "r") as file:
        version, config = file.attrs.get("keras_version", "2"), file.attrs.get("model_config")
    if config is None:
        raise BuildError(
            f"{path} holds weights, but no architecture",
            hint="write the architecture with `model.to_json()`, and name both files: "
            "`source: {path: model.json, weights: ...}`",
            code="weights_only",
            key="source",
        )
    return version.decode() if isinstance(version, bytes) else str(version), json.loads(config)


def _read_json(path: Path) -> tuple[str, Any]:
    _refuse_over(MOST_CONFIG_BYTES, path.stat().st_size, str(path))
    config = json.loads(decode_text(path.read_bytes()))
    if isinstance(config, str):  # As `json.dump(model.to_json(), file)` writes it.
        config = json.loads(config)
    # Keras 3 states no version here.
    return str(config.pop("keras_version", "3")) if isinstance(config, dict) else "", config


def _read_archive(path: Path) -> tuple[str, Any]:
    root: Path | zipfile.Path
    if path.is_dir():
        root, files = path, [file for file in path.iterdir() if file.is_file()]
        sizes = {file.name: file.stat().st_size for file in files}
        for file in files:
            refuse_placeholder(file)
    else:
        archive = zipfile.ZipFile(path)
        root, sizes = zipfile.Path(archive), {each.filename: each.file_size for each in archive.infolist()}
    names = ("metadata.json", "config.json")
    for name in names:
        _refuse_over(MOST_CONFIG_BYTES, sizes[name], f"the {name} in {path}")
    _refuse_over(MOST_ARCHIVE_BYTES, sum(sizes.values()), f"the content of {path}")
    metadata, config = (json.loads((root / name).read_bytes()) for name in names)
    return metadata.get("keras_version", "3"), config


def _refuse_over(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise BuildError(
            f"{what} takes {size / 2**20:,.0f} MiB, over the limit of {limit / 2**20:,.0f} MiB",
            hint="if the model is sound, write a SavedModel with `model.export`, and name that",
            code="model_too_large",
            key="source",
        )
