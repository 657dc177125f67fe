"""The tree of packages: where it starts, and what is in it."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.base.stamps import BUILD_FILE, OUTPUT_FOLDER
from modelbuild.load import document
from modelbuild.load.document import YamlValue
from modelbuild.load.labels import Label
from modelbuild.load.packages import Target, read_targets
from modelbuild.load.paths import PackageFiles, shown
from modelbuild.load.values import Reader
from modelbuild.tracker import Tracker

WORKSPACE_KEYS = ("plugins", "ignore")
_NO_SECTION = YamlValue("", BUILD_FILE, 1, 1)


class Workspace:
    def __init__(self, tracker: Tracker, start: Path) -> None:
        self._tracker = tracker
        self._packages: dict[str, dict[str, Target] | BuildError] = {}
        self.root = self._find_root(start)
        self.output = self.root / OUTPUT_FOLDER
        self.current_package = "/".join(start.relative_to(self.root).parts)
        #: The keys that a target may have. None while that is unknown, as when a plugin is broken.
        self.target_keys: Collection[str] | None = None
        self._section: YamlValue | None = None

    def shown(self, path: Path | str) -> str:
        return shown(path, self.root)

    def section(self) -> YamlValue:
        """The root's `workspace` mapping."""
        if self._section is None:
            self._section = (
                _section_of(self._read(self.root) or b"") if self._is_root(self.root) else _NO_SECTION
            )
        return self._section

    def setting(self, key: str, annotation: Any) -> Any:
        node = self.section().mapping("`workspace`").get(key)
        if node is None or node.is_null:
            return None
        reader = Reader(PackageFiles(self.root, self.root, self._tracker.exists))
        return reader.read(node, annotation, f"workspace.{key}")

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
                if package != name and self._is_root(self.root / package):
                    continue
                yield package
            below = (f"{package}/{child}".lstrip("/") for child in reversed(names) if child != BUILD_FILE)
            pending += [path for path in below if not any(fnmatch.fnmatchcase(path, p) for p in ignored)]

    def _load(self, name: str) -> dict[str, Target]:
        folder = self.root / name
        content = self._read(folder)
        if content is None:
            raise self.no_package(name)
        parsed = document.parse(content, self.shown(folder / BUILD_FILE))
        if name and "workspace" in parsed.keys:
            hint = f"remove the key, or run the command inside {name}/ to use it as a workspace of its own"
            raise parsed.keys["workspace"].error("`workspace` belongs in the root BUILD.yaml only", hint)
        return read_targets(parsed, name, folder, self.target_keys)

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

    def _read(self, folder: Path) -> bytes | None:
        try:
            return self._tracker.read(folder / BUILD_FILE, document.MAX_BYTES + 1)
        except OSError as error:
            message = f"cannot read {self.shown(folder / BUILD_FILE)}: {error.strerror}"
            raise UsageError(message, hint="check its owner and permissions", code="unreadable") from None

    def _is_root(self, folder: Path) -> bool:
        with contextlib.suppress(OSError):
            return _declares_workspace(self._tracker.read(folder / BUILD_FILE, document.MAX_BYTES + 1) or b"")
        return False

    def _find_root(self, start: Path) -> Path:
        folders = (start, *start.parents)
        for folder in folders:
            if self._is_root(folder):
                return folder
        return next((folder for folder in folders if self._tracker.exists(folder / ".git")), start)


def _section_of(content: bytes) -> YamlValue:
    """A mistake elsewhere in the root's file fails only its package, so the section is then read alone."""
    try:
        section: YamlValue = document.parse(content, BUILD_FILE).value["workspace"]
    except BuildError as error:
        text = document.decode(content)
        found = re.search(r"^workspace\s*:.*(\n(?![\w\"']).*)*", text, re.MULTILINE)
        assert found is not None
        alone = "\n" * text.count("\n", 0, found.start()) + found[0]
        try:
            section = document.parse(alone.encode(), BUILD_FILE).value["workspace"]
        except (BuildError, TypeError):
            raise error from None
    return section


def _declares_workspace(content: bytes) -> bool:
    text = document.decode(content)
    if not re.search(r"""workspace["']?\s*:""", text):
        return False
    try:
        return "workspace" in document.parse(content, BUILD_FILE).keys
    except BuildError:  # A broken root is still the root, and its mistake is reported from there.
        return re.search(r"^workspace\s*:", text, re.MULTILINE) is not None
