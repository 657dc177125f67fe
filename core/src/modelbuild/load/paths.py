"""Paths as users write them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable
from pathlib import Path

from modelbuild.api.errors import did_you_mean
from modelbuild.api.options import File, PythonFile
from modelbuild.load.document import YamlValue


def shown(path: Path | str, root: Path) -> str:
    """A path for messages: relative to the workspace when it is inside."""
    text, prefix = str(path), str(root).rstrip("/") + "/"
    return "." if text == str(root) else text.removeprefix(prefix)


def _joined(folder: Path, written: str) -> Path:
    """`..` is folded away, except after a link, where only the system knows where it leads."""
    for part in Path(written).parts:
        folds = part == ".." and folder.name != ".." and not folder.is_symlink()
        folder = folder.parent if folds else folder / part
    return folder


class PackageFiles:
    """Finds the files that one BUILD.yaml names. `exists` is how their presence is observed."""

    def __init__(self, folder: Path, root: Path, exists: Callable[[Path], bool]) -> None:
        self._folder = folder
        self._root = root
        self._exists = exists

    def file(self, node: YamlValue) -> File:
        return File(self._find(node, node.value))

    def python_file(self, node: YamlValue) -> PythonFile:
        path, colon, attribute = node.value.rpartition(":")
        if not (colon and attribute.isidentifier()):
            path, attribute = node.value, None
        found = self._find(node, path)
        if found.suffix != ".py" or not found.is_file():
            raise node.error(f"`{path}` is not a Python file", "write `file.py` or `file.py:function`")
        return PythonFile(found, attribute, import_folders=(self._folder, self._root))

    def _find(self, node: YamlValue, text: str) -> Path:
        written = os.path.expanduser(text.replace("\\", "/"))
        # An accent can be one character or two, and file systems differ in which they keep.
        spellings = dict.fromkeys(
            (written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD")))
        )
        paths = [_joined(self._folder, spelling) for spelling in spellings]
        for path in paths:
            if text and self._exists(path):
                if not (path.is_file() or path.is_dir()):
                    raise node.error(f"`{text}` is not a regular file or a folder", "save it to a file first")
                return path
        raise node.error(f"no such file: `{text}`", self._hint(paths[0], written), "missing_file")

    def _hint(self, path: Path, written: str) -> str:
        if ".py:" in written:
            return f"this key takes a file of data; name a function as `{{python: {written}}}`"
        if os.path.islink(path):
            return f"it is a link to {os.readlink(path)}, which does not exist"
        if os.path.exists(self._root / written):
            relative = os.path.relpath(self._root / written, self._folder)
            return f"paths are relative to the BUILD.yaml: write `{relative}`"
        while not os.path.isdir(path.parent):
            path = path.parent
        hint = did_you_mean(path.name, os.listdir(path.parent))
        return hint if hint.endswith("?") else f"{shown(path.parent, self._root)} has no `{path.name}`"
