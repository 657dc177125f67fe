"""Opening `.keras` and `.h5` files of Keras 2 and 3, without running code from them."""

from __future__ import annotations

import builtins
import contextlib
import json
import re
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import h5py
import tensorflow as tf

from modelbuild import BuildError, PythonFile
from modelbuild_formats import Repairs, listed
from modelbuild_tf.diagnosis import damaged, refuse_placeholder
from modelbuild_tf.errors import cause
from modelbuild_tf.private import quick_keras_loading
from modelbuild_tf.recognition import HDF5_MAGIC, head
from modelbuild_tf.repairs import keras2_config, windows_paths

OWN_MODULES = {"keras", "tf_keras", "tensorflow"}
_UNKNOWN_OBJECT = re.compile(r"(?:Unknown [\w ]+:|Could not (?:locate \w+|interpret [\w ]+:)) '?([\w>]+)")

#: The objects of a model's configuration: each has a `class_name`.
_Entries = Sequence[dict[str, Any]]


def load_model(path: Path, python: Sequence[PythonFile], repairs: Repairs, scratch: Path) -> Any:
    is_hdf5 = _is_hdf5(path)
    version, config = read_config(path)
    keras = import_module("tf_keras" if repairs.apply(keras2_config.Keras2Config(), version) else "keras")
    entries = list(_objects(config))
    _refuse_bytecode(entries)
    objects = _custom_objects(python, keras)
    known = {*objects, *keras.saving.get_custom_objects()}
    if foreign := _foreign_code(entries, known):
        raise _missing_code([*_custom_layers(config, known, keras), *foreign])

    # Keras goes by the extension.
    named = scratch / ("model.h5" if is_hdf5 else "model" if path.is_dir() else "model.keras")
    if is_hdf5:
        is_copied = keras.__name__ == "tf_keras" and keras2_config.name_functions(path, named)
    else:
        is_copied = path.is_file() and repairs.apply(windows_paths.WindowsPaths(named), path)
    if not is_copied:
        named.symlink_to(path.absolute())
    try:
        is_plain = keras.__name__ == "keras" and not python and not is_hdf5
        with quick_keras_loading() if is_plain else contextlib.nullcontext():
            return keras.models.load_model(str(named), custom_objects=objects, compile=False)
    except Exception as error:
        while error.__context__ is not None and isinstance(error, TypeError):
            error = error.__context__  # type: ignore[assignment]
        if unknown := _UNKNOWN_OBJECT.search(str(error)):
            raise _missing_code([*_custom_layers(config, known, keras), unknown[1]]) from error
        raise BuildError(
            f"Keras {keras.__version__} cannot load {path}, which Keras {version} wrote: {cause(error)}",
            hint="name the files of its custom layers under `source.python`, or export a SavedModel",
            code="load_failed",
            key="source",
        ) from error


def read_config(path: Path) -> tuple[str, Any]:
    """The version of Keras that wrote the file, and the model's configuration."""
    return _read_hdf5(path) if _is_hdf5(path) else _read_archive(path)


def layers_of(config: Any) -> list[dict[str, Any]]:
    settings = (entry["config"] for entry in _objects(config) if isinstance(entry.get("config"), dict))
    return [layer for each in settings for layer in each.get("layers") or () if isinstance(layer, dict)]


def _is_hdf5(path: Path) -> bool:
    return path.is_file() and head(path, len(HDF5_MAGIC)) == HDF5_MAGIC


def _read_hdf5(path: Path) -> tuple[str, Any]:
    try:
        with h5py.File(path, "r") as file:
            version, config = file.attrs.get("keras_version", "2"), file.attrs.get("model_config")
    except OSError as error:
        raise damaged(path, cause(error)) from error
    if config is None:
        raise BuildError(
            f"{path} holds weights, but no architecture",
            hint="build the model in Python, load these weights into it, and write it with `model.save`",
            code="weights_only",
            key="source",
        )
    return tf.compat.as_str(version), json.loads(config)


def _read_archive(path: Path) -> tuple[str, Any]:
    try:
        for file in path.iterdir() if path.is_dir() else ():
            if file.is_file():
                refuse_placeholder(file)
        root = path if path.is_dir() else zipfile.Path(path)
        metadata, config = (
            json.loads((root / name).read_bytes()) for name in ("metadata.json", "config.json")
        )
    except (OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, cause(error)) from error
    # Losses and metrics are not loaded, so their code is not needed.
    return metadata.get("keras_version", "3"), {**config, "compile_config": None}


def _custom_objects(files: Sequence[PythonFile], keras: ModuleType) -> dict[str, Any]:
    """The classes and functions of the user's files, by name."""
    objects: dict[str, Any] = {}
    for file in files:
        loaded = _load_against(keras, file)
        found = {file.attribute: loaded} if file.attribute else vars(loaded)
        for name, value in found.items():
            # What a file imports from Keras must not hide the model's own objects, nor Keras's.
            if callable(value) and str(getattr(value, "__module__", "")).split(".")[0] not in OWN_MODULES:
                objects[name] = value
    return objects


def _load_against(keras: ModuleType, file: PythonFile) -> Any:
    """Layers written for Keras 2 say `import keras` or `tf.keras`, which now mean Keras 3."""
    if keras.__name__ == "keras":
        return file.load()
    parts = {"": keras} | {
        f".{name}": part for name, part in vars(keras).items() if isinstance(part, ModuleType)
    }
    aliases = {
        package + name: part for package in ("keras", "tensorflow.keras") for name, part in parts.items()
    }
    originals = {name: sys.modules[name] for name in aliases if name in sys.modules}
    tf.keras = keras
    sys.modules.update(aliases)
    try:
        return file.load()
    finally:
        sys.modules.update(originals)


def _refuse_bytecode(entries: _Entries) -> None:
    if lambdas := [entry["config"].get("name", "") for entry in entries if _has_bytecode(entry)]:
        raise BuildError(
            f"the Lambda layer {listed(lambdas)} holds Python bytecode, and no code from a model file is run",
            hint="use a Layer subclass and `source.python`, or write a SavedModel with `model.export`",
            code="lambda_layer",
            key="source",
        )


def _foreign_code(entries: _Entries, known: Collection[str]) -> list[str]:
    """The objects for which Keras would import a module that the file names."""
    missing = []
    for entry in entries:
        is_function = entry["class_name"] == "function"
        name = str(entry.get("config") if is_function else entry["class_name"])
        package = str(entry.get("module") or "keras").split(".")[0]
        # Keras looks a plain function up by name, and refuses one that it does not know.
        is_safe = package in OWN_MODULES or (
            is_function and package == "builtins" and not hasattr(builtins, name)
        )
        if not is_safe and name not in known and entry.get("registered_name") not in known:
            missing.append(name)
    return missing


def _custom_layers(config: Any, known: Collection[str], keras: ModuleType) -> list[str]:
    """Keras stops at the first that it does not know, and an error should name them all."""
    classes = [keras.layers.Layer]
    for parent in classes:
        classes += parent.__subclasses__()
    own = {each.__name__ for each in classes if each.__module__.split(".")[0] in OWN_MODULES}
    names = (layer.get("registered_name") or layer.get("class_name") for layer in layers_of(config))
    return [name for name in names if name and name not in own and name not in known]


def _has_bytecode(entry: dict[str, Any]) -> bool:
    settings = entry.get("config")
    if not isinstance(settings, dict):
        return False
    parts = [part.get("class_name") for part in settings.values() if isinstance(part, dict)]
    return "__lambda__" in parts or "lambda" in [
        value for key, value in settings.items() if key.endswith("_type")
    ]


def _missing_code(names: Sequence[str]) -> BuildError:
    short = (name.rpartition(">")[2] for name in names)
    return BuildError(
        f"the model uses the custom layer or function {listed(short)}, whose code is not in the file",
        hint="name the file that defines it: `source: {path: ..., python: [layers.py]}`",
        code="missing_custom_layer",
        key="source",
    )


def _objects(config: Any) -> Iterator[dict[str, Any]]:
    if isinstance(config, dict) and "class_name" in config:
        yield config
    for child in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from _objects(child)
