"""The tree of packages: where it starts, and what is in it."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.base.stamps import BUILD_FILE, OUTPUT_FOLDER, Stamp, stamp
from modelbuild.load.build_file import BuildFile
from modelbuild.load.document import MAX_BYTES, YamlValue
from modelbuild.load.labels import Label
from modelbuild.load.packages import KnownKeys, Target, read_targets
from modelbuild.load.paths import PackageFiles, shown
from modelbuild.load.values import Reader
from modelbuild.tracker import Tracker

#: What selecting needs of a package: each target's tags, and a digest of its keys.
Outline = dict[str, tuple[tuple[str, ...], str]]

WORKSPACE_KEYS = ("plugins", "ignore", "defaults")
_NOTHING = YamlValue("", BUILD_FILE, 1, 1)


class Workspace:
    def __init__(self, tracker: Tracker, start: Path) -> None:
        self._tracker = tracker
        self._files: dict[Path, BuildFile | None] = {}
        self._packages: dict[str, dict[str, Target] | BuildError] = {}
        self.root = self._find_root(start)
        self.output = self.root / OUTPUT_FOLDER
        self.real_output = os.path.realpath(self.output)
        self.current_package = "/".join(start.relative_to(self.root).parts)
        self.known_keys = KnownKeys()
        #: Of the packages that have loaded, in this command or unchanged since the last one.
        self.outlines: dict[str, Outline] = {}

    def shown(self, path: Path | str) -> str:
        return shown(path, self.root)

    @functools.cached_property
    def section(self) -> YamlValue:
        """The root's `workspace` mapping."""
        file = self._files.get(self.root)
        return file.workspace_section() if file and file.is_root else _NOTHING

    @property
    def defaults(self) -> YamlValue:
        return self.section.mapping("`workspace`").get("defaults", _NOTHING)

    def setting(self, key: str, annotation: Any) -> Any:
        node = self.section.mapping("`workspace`").get(key)
        if node is None or node.is_null:
            return None
        files = PackageFiles(self.root, self._tracker.exists)
        return Reader(files.file, files.python_file).read(node, annotation, f"workspace.{key}")

    def reuse(self, outlines: Mapping[str, Outline], stamps: Mapping[str, Stamp]) -> None:
        """Take over an earlier command's outlines of the packages whose files still have these stamps."""
        for name, outline in outlines.items():
            path = os.path.join(self.root, name, BUILD_FILE)
            if (seen := stamps.get(path)) and stamp(path) == seen:
                self._tracker.record.build_files.setdefault(path, seen)
                self.outlines[name] = outline

    @property
    def identity(self) -> str:
        """What every package rests on."""
        return f"{self.root} {self.section.digest()}"

    def outline(self, package: str) -> Outline:
        if package not in self.outlines:
            self.package(package)
        return self.outlines[package]

    def definition(self, label: Label) -> str | None:
        """A digest of a target's keys, or None if there is no such target or its package is broken."""
        if label.package not in self.outlines and not self.has_package(label.package):
            return None
        try:
            return self.outline(label.package)[label.name][1]
        except (BuildError, KeyError):
            return None

    def has_package(self, name: str) -> bool:
        return self._tracker.watch_build_file(self.root / name / BUILD_FILE)

    def package(self, name: str) -> dict[str, Target]:
        if name not in self._packages:
            try:
                self._packages[name] = self._load(name)
            except BuildError as error:
                self._packages[name] = error
        package = self._packages[name]
        if isinstance(package, BuildError):
            raise package
        return package

    def target(self, label: Label) -> Target:
        targets = self.package(label.package)
        if label.name not in targets:
            hint = did_you_mean(label.name, targets)
            if label.name == label.package.rpartition("/")[2]:
                hint = f"for every target of the package, write //{label.package}:all"
            file = self.shown(self.root / label.package / BUILD_FILE)
            raise UsageError(f"no target `{label.name}` in {file}", hint=hint, code="unknown_target")
        return targets[label.name]

    def packages_below(self, name: str) -> Iterator[str]:
        patterns = self.setting("ignore", tuple[str, ...]) or ()
        ignored = [os.path.normpath(pattern.replace("\\", "/")).strip("/") for pattern in patterns]
        pending = [name]
        while pending:
            package = pending.pop()
            names = self._tracker.listing("packages", self.root / package)
            if BUILD_FILE in names:
                if package != name and package not in self.outlines and self._is_root(self.root / package):
                    continue
                yield package
            below = (f"{package}/{child}".lstrip("/") for child in reversed(names) if child != BUILD_FILE)
            pending += [path for path in below if not any(fnmatch.fnmatchcase(path, p) for p in ignored)]

    def values_with(self, words: Collection[str]) -> Iterator[YamlValue]:
        """Of all packages, selected or not, the values that hold one of these. Few files are parsed."""
        for package in self.packages_below(""):
            with contextlib.suppress(BuildError):
                if (file := self._file(self.root / package)) and any(word in file.text for word in words):
                    yield from (
                        each for each in file.document.scalars() if any(w in each.value for w in words)
                    )

    def _load(self, name: str) -> dict[str, Target]:
        folder = self.root / name
        file = self._file(folder)
        if file is None:
            raise self.no_package(name)
        parsed = file.document
        if name and "workspace" in parsed.keys:
            hint = f"remove the key, or run the command inside {name}/ to use it as a workspace of its own"
            raise parsed.keys["workspace"].error("`workspace` belongs in the root BUILD.yaml only", hint)
        targets = read_targets(parsed, name, folder, self.defaults, self.known_keys)
        self.outlines[name] = {each: (target.tags, target.body.digest()) for each, target in targets.items()}
        return targets

    def no_package(self, name: str) -> BuildError:
        folder = self.root / name
        present = os.listdir(folder) if folder.is_dir() else []
        others = list(self.packages_below(""))
        if misnamed := [file for file in present if file.lower().startswith("build.y")]:
            hint = f"rename {misnamed[0]} to {BUILD_FILE}"
        elif others:
            hint = did_you_mean(f"//{name}", (f"//{other}" for other in others))
        else:
            hint = "write one with `build init MODEL`"
        return UsageError(f"no {BUILD_FILE} in {name or self.root}", hint=hint, code="unknown_package")

    def _file(self, folder: Path) -> BuildFile | None:
        if folder not in self._files:
            path, name = folder / BUILD_FILE, self.shown(folder / BUILD_FILE)
            try:
                self._files[folder] = self._read(path, name)
            except OSError as error:
                message, hint = f"cannot read {name}: {error.strerror}", "check its owner and permissions"
                raise UsageError(message, hint=hint, code="unreadable") from None
        return self._files[folder]

    def _read(self, path: Path, name: str) -> BuildFile | None:
        if not self._tracker.watch_build_file(path):
            return None
        with open(path, "rb") as file:
            return BuildFile(file.read(MAX_BYTES + 1), name)

    def _is_root(self, folder: Path) -> bool:
        try:
            file = self._file(folder)
        except BuildError:
            return False
        return file is not None and file.is_root

    def _find_root(self, start: Path) -> Path:
        folders = (start, *start.parents)
        for folder in folders:
            with contextlib.suppress(OSError):
                if (file := self._read(folder / BUILD_FILE, BUILD_FILE)) and file.is_root:
                    self._files[folder] = file
                    return folder
        return next((folder for folder in folders if self._tracker.exists(folder / ".git")), start)
