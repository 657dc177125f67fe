"""Snapshots of a user's Python file, with the workspace files that a static scan finds it importing."""

from __future__ import annotations

import ast
import dataclasses
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from modelbuild.api.options import File, PythonFile
from modelbuild.base.stamps import Stamp
from modelbuild.tracker import Snapshot, Tracker


class Script(NamedTuple):
    snapshot: Snapshot
    #: The same file, with its paths relative to the snapshot's root.
    relative: PythonFile
    #: Top-level modules that it imports from outside the workspace.
    outside_imports: frozenset[str]


def snapshot_script(tracker: Tracker, script: PythonFile, generated: Collection[File] = ()) -> Script:
    """Those of its `data` that are `generated` are left out of the snapshot, but have a place in it."""
    scan = _Scan(tracker, list(dict.fromkeys((script.path.parent, *script.import_folders))))
    scan.visit(script.path)
    # The root is no higher than it has to be, so that moving the package leaves the key as it is.
    needed = [script.path.parent, *scan.used_folders, *(path.parent for path in scan.files)]
    if script.data:
        needed += [*script.import_folders[:1], *(file.path.parent for file in script.data)]
    root = Path(os.path.commonpath(needed))
    snapshot = Snapshot(root, named=script.path)
    for path in (*sorted(scan.files), *(file.path for file in script.data if file not in generated)):
        tracker.extend(snapshot, str(path), path.relative_to(root).as_posix())
    snapshot.stamps.update(scan.stamps)
    folders = [folder for folder in dict.fromkeys(script.import_folders) if folder in needed]
    snapshot.files.update({f"{f.relative_to(root).as_posix()}/": str(f) for f in folders if f != root})
    relative = dataclasses.replace(
        script,
        path=script.path.relative_to(root),
        data=tuple(File(file.path.relative_to(root)) for file in script.data),
        import_folders=tuple(folder.relative_to(root) for folder in folders),
    )
    return Script(snapshot, relative, frozenset(scan.outside))


class _Scan:
    def __init__(self, tracker: Tracker, folders: list[Path]) -> None:
        self._tracker = tracker
        self._folders = folders
        self.files: set[Path] = set()
        self.used_folders: set[Path] = set()
        self.outside: set[str] = set()
        #: Also of the files that are not there: a new one can capture an import.
        self.stamps: dict[str, Stamp] = {}

    def visit(self, path: Path) -> bool:
        """Take in a file and what it imports. False if there is no such file."""
        if str(path) not in self.stamps:
            self.stamps[str(path)] = self._tracker.stamp(str(path))
            if path.is_file():
                self.files.add(path)
                for level, parts in _imports(path):
                    self._follow(path, level, parts)
        return path in self.files

    def _follow(self, importer: Path, level: int, parts: list[str]) -> None:
        if level:
            self._visit_module(importer.parents[min(level, len(importer.parents)) - 1], parts)
        elif folder := next((f for f in self._folders if self._visit_module(f, parts)), None):
            self.used_folders.add(folder)
        else:
            self.outside.add(parts[0])

    def _visit_module(self, folder: Path, parts: list[str]) -> bool:
        found = False
        for part in parts:
            found |= self.visit(folder / part / "__init__.py") or self.visit(folder / f"{part}.py")
            folder /= part
            if not folder.is_dir():
                break
        return found


def _imports(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each import's level of dots, and the parts of the module that it may name."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError):  # Running the file will say what is wrong.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.level, [*package, alias.name]) for alias in node.names)
