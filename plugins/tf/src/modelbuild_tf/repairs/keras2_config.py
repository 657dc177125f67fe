"""Keras 3 rejects or misreads the layer configurations of Keras 2, so `tf_keras` loads those files."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import h5py

from modelbuild_formats import Repair

_FUNCTION = re.compile(r'\{"module": "[\w.]+", "class_name": "function", "config": ("[^"]+")[^{}]*\}')


class Keras2Config(Repair[str, str]):
    """Its subject is the version of Keras that wrote the file."""

    name = "keras2_config"

    def find(self, version: str) -> list[str]:
        return [version] if version.startswith(("1.", "2")) else []

    def rewrite(self, version: str, places: Sequence[str]) -> str:
        return f"loaded with Keras 2, because Keras {version} wrote the file"


def name_functions(path: Path, repaired: Path) -> bool:
    """From 2.13, Keras 2 writes a custom activation into HDF5 in a form that it cannot read back.

    Writes a copy at `repaired` that has just the function's name, if the file needs one.
    """
    with h5py.File(path, "r") as file:
        stored = file.attrs["model_config"]
    config, count = _FUNCTION.subn(r"\1", stored.decode() if isinstance(stored, bytes) else stored)
    if count:
        with h5py.File(shutil.copyfile(path, repaired), "r+") as file:
            file.attrs["model_config"] = config
    return bool(count)
