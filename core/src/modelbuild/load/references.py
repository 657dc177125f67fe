"""Which target, if any, a label or a path in BUILD.yaml takes a file from."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.base.stamps import OUTPUT_FOLDER, Stamp
from modelbuild.load.document import YamlValue
from modelbuild.load.labels import Label, is_label, parse_label
from modelbuild.load.packages import Target
from modelbuild.load.paths import PackageFiles, package_of
from modelbuild.load.workspace import Workspace
from modelbuild.tracker import Tracker


@dataclass(frozen=True)
class Reference:
    label: Label
    #: What follows the target's name, such as `/model.bin`. None stands for the target as a whole.
    ending: str | None = None
    #: Whether it was written as a path into `build-out/`.
    is_path: bool = False


class References:
    """Those of one target."""

    def __init__(self, workspace: Workspace, files: PackageFiles, own: Label) -> None:
        self._workspace = workspace
        self._files = files
        self._own = own
        #: Each label that was looked up, with its definition if there is one. A new target can take a name.
        self.looked_up: dict[Label, str | None] = {}

    def find(self, written: YamlValue) -> Reference | None:
        """None if it is a plain file, or should be one."""
        return self._by_label(written) if is_label(written.value) else self._by_path(written)

    def _by_label(self, written: YamlValue) -> Reference | None:
        try:
            label = parse_label(written.value, package_of(written))
        except BuildError as error:
            if self._files.is_there(written):
                return None
            raise error.at(written) from None
        if self._is_target(label):
            return Reference(label)
        if self._files.is_there(written):
            return None
        for name, ending in _splits(label.name, "/"):
            if self._is_target(Label(label.package, name)):
                return Reference(Label(label.package, name), ending)
        try:
            self._workspace.target(label)
        except BuildError as error:
            if error.location:
                raise
            if "." not in label.name:
                raise written.error(error.message, error.hint, error.code) from None
        return None

    def _by_path(self, written: YamlValue) -> Reference | None:
        """Reading another target's output from the disk would be one build behind."""
        path, output = os.path.realpath(self._files.path(written)), self._workspace.real_output
        if not path.startswith(f"{output}/"):
            return None
        parts = Path(path).relative_to(output).parts
        for depth in reversed(range(len(parts))):
            package, rest = "/".join(parts[:depth]), "/".join(parts[depth:])
            for name, ending in ((rest, ""), *_splits(rest, "/.")):
                if self._is_target(label := Label(package, name)):
                    return None if label == self._own else Reference(label, ending, is_path=True)
            if self._workspace.has_package(package):
                self._workspace.outline(package)  # Raises its mistake, which may hide the target.
        return None

    def _is_target(self, label: Label) -> bool:
        return self.looked_up.setdefault(label, self._workspace.definition(label)) is not None


def written_dependencies(workspace: Workspace, target: Target) -> list[Label]:
    """The targets that its values name, for a listing that plans nothing."""
    references = References(workspace, PackageFiles(workspace.root, Path.exists), target.label)
    found: dict[Label, None] = {}
    entries = {key: value for key, value in target.body.value.items() if key != "tags"}
    for written in target.body.with_entries(entries).scalars():
        if is_label(written.value) or OUTPUT_FOLDER in written.value:
            with contextlib.suppress(BuildError, OSError):
                if reference := references.find(written):
                    found[reference.label] = None
    return list(found)


def outputs_in_use(root: Path) -> set[Stamp]:
    """The stamps of what any BUILD.yaml names within `build-out/`. It leaves no trace in the record."""
    tracker = Tracker()
    workspace, files = Workspace(tracker, root), PackageFiles(root, Path.exists)
    stamps: set[Stamp] = set()
    for written in workspace.values_with((OUTPUT_FOLDER, os.path.basename(workspace.real_output))):
        with contextlib.suppress(BuildError, OSError, ValueError):
            if os.path.realpath(path := files.file(written).path).startswith(f"{workspace.real_output}/"):
                stamps.update(tracker.snapshot(path).stamps.values())
    return stamps


def _splits(text: str, separators: str) -> Iterator[tuple[str, str]]:
    """Each way to cut it just before a separator, the longest head first."""
    for found in reversed(list(re.finditer(f"[{separators}]", text))):
        yield text[: found.start()], text[found.start() :]
