"""Paths as users write them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable
from pathlib import Path

from modelbuild.api.errors import did_you_mean
from modelbuild.api.options import File, PythonFile
from modelbuild.load.document import YamlValue
from modelbuild.load.labels import is_label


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


def package_of(written: YamlValue) -> str:
    """Paths and labels start from the BUILD.yaml that holds them, also in the workspace's `defaults`."""
    return written.file.rpartition("/")[0]


class PackageFiles:
    """Finds the user's files that a BUILD.yaml names. `exists` is how their presence is observed."""

    def __init__(self, root: Path, exists: Callable[[Path], bool]) -> None:
        self._root = root
        self._exists = exists

    def file(self, node: YamlValue) -> File:
        return File(self._find(node, node.value))

    def path(self, node: YamlValue) -> Path:
        """Where it should be."""
        return self._candidates(node, node.value)[0]

    def is_there(self, node: YamlValue) -> bool:
        return any(map(self._exists, self._candidates(node, node.value)))

    def python_file(self, node: YamlValue) -> PythonFile:
        path, colon, attribute = node.value.rpartition(":")
        if not (colon and attribute.isidentifier()):
            path, attribute = node.value, None
        found = self._find(node, path)
        if found.suffix != ".py" or not found.is_file():
            raise node.error(f"`{path}` is not a Python file", "write `file.py` or `file.py:function`")
        return PythonFile(found, attribute, import_folders=(self._root / package_of(node), self._root))

    def _candidates(self, node: YamlValue, text: str) -> list[Path]:
        folder, written = self._root / package_of(node), os.path.expanduser(text.replace("\\", "/"))
        places = [(folder, written)]
        package, colon, name = written.partition(":")
        if is_label(written) and colon:
            places.insert(0, (self._root / package.lstrip("/") if package else folder, name))
        # An accent can be one character or two, and file systems differ in which they keep.
        spellings = {
            (start, spelling): None
            for start, rest in places
            for spelling in (rest, *(unicodedata.normalize(form, rest) for form in ("NFC", "NFD")))
        }
        return [_joined(start, spelling) for start, spelling in spellings]

    def _find(self, node: YamlValue, text: str) -> Path:
        paths = self._candidates(node, text)
        for path in paths:
            if text and self._exists(path):
                if not (path.is_file() or path.is_dir()):
                    raise node.error(f"`{text}` is not a regular file or a folder", "save it to a file first")
                return path
        raise node.error(f"no such file: `{text}`", self._hint(node, paths[0], text), "missing_file")

    def _hint(self, node: YamlValue, path: Path, written: str) -> str:
        if ".py:" in written:
            return f"this key takes a file of data; name a function as `{{python: {written}}}`"
        if os.path.islink(path):
            return f"it is a link to {os.readlink(path)}, which does not exist"
        if os.path.exists(self._root / written):
            relative = os.path.relpath(self._root / written, self._root / package_of(node))
            return f"paths are relative to the BUILD.yaml: write `{relative}`"
        while not os.path.isdir(path.parent):
            path = path.parent
        hint = did_you_mean(path.name, os.listdir(path.parent))
        folder = "the workspace's root" if path.parent == self._root else shown(path.parent, self._root)
        return hint if hint.endswith("?") else f"{folder} has no `{path.name}`"
