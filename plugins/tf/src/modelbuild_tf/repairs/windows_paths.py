r"""On Windows, Keras 2 wrote the paths of a `.keras` file's weights with backslashes.

Before: one HDF5 group named `layers\dense`
After:  the group `dense` inside the group `layers`
"""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py

from modelbuild_formats import Repair
from modelbuild_tf.diagnosis import damaged
from modelbuild_tf.errors import cause
from modelbuild_tf.sources.keras.file import WEIGHTS, KerasFile


@dataclass(frozen=True)
class WindowsPaths(Repair[KerasFile, Path]):
    name = "windows_paths"
    required_because = "the file was saved on Windows, with backslashes in the paths of its weights"

    #: Where to write the mended archive.
    repaired: Path

    def find(self, file: KerasFile) -> list[Path]:
        # Seeking in an archive's member is slow, so Keras 3's files, which never have them, are not opened.
        if file.container != "archive" or file.version.startswith("3"):
            return []
        try:
            with zipfile.ZipFile(file.path) as archive:
                return [file.path] if _has_backslashes(archive) else []
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            raise damaged(file.path, cause(error)) from error

    def rewrite(self, file: KerasFile, places: Sequence[Path]) -> str:
        with zipfile.ZipFile(file.path) as old, zipfile.ZipFile(self.repaired, "w") as new:
            for name in old.namelist():
                content = old.read(name)
                new.writestr(name.replace("\\", "/"), _with_slashes(content) if name == WEIGHTS else content)
        file.path = self.repaired
        return "turned the backslashes in the paths of the weights into slashes"


def _has_backslashes(archive: zipfile.ZipFile) -> bool:
    if WEIGHTS not in archive.namelist():
        return False
    with h5py.File(io.BytesIO(archive.read(WEIGHTS))) as weights:
        return any("\\" in name for name in weights)


def _with_slashes(content: bytes) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(io.BytesIO(content)) as old, h5py.File(buffer, "w") as new:

        def copy(name: str, item: h5py.HLObject) -> None:
            if isinstance(item, h5py.Dataset):
                new[name.replace("\\", "/")] = item[()]
            else:
                new.require_group(name.replace("\\", "/"))

        old.visititems(copy)
    return buffer.getvalue()
