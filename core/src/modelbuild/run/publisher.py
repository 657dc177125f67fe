"""`build-out/`: artifacts appear whole or not at all, and only for targets that succeeded."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.execution import Tree
from modelbuild.base.stamps import Stamp
from modelbuild.load.labels import Label, name_fault
from modelbuild.plan.claims import Claims
from modelbuild.plan.planner import REPORT_SUFFIX
from modelbuild.run.fetcher import Fetcher
from modelbuild.store.blobs import tree_digest, tree_size, write_file, write_tree
from modelbuild.store.scratch import remove
from modelbuild.tracker import ChangedWhileRead, Tracker, Unreadable

_STAGING = ".staging"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other builds out of `build-out/`, and clear what a killed one left there."""
    while True:
        folder.mkdir(exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.fstat(descriptor).st_nlink:  # Else `build clean` removed it during the wait.
                remove(folder / _STAGING)
                try:
                    yield
                finally:
                    remove(folder / _STAGING)
                return
        finally:
            os.close(descriptor)


class Publisher:
    """Use it within `locked`. A report lists its target's files, which is how old ones are found."""

    def __init__(self, folder: Path, tracker: Tracker, fetcher: Fetcher) -> None:
        self._folder = folder
        self._staging = folder / _STAGING
        self._tracker = tracker
        self._fetcher = fetcher
        # Planning knew only the outputs that stages promise.
        self._claims = Claims()
        self._expected: dict[Label, dict[Path, Tree]] = {}
        self._stamps: dict[Path, dict[str, Stamp]] = {}

    def publish(
        self, label: Label, artifacts: Mapping[str, Tree], report: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Put each artifact, by suffix, in its place. Return the report as written."""
        listed = [
            {"suffix": suffix, "bytes": tree_size(tree), "sha256": tree_digest(tree)}
            for suffix, tree in artifacts.items()
        ]
        report = {**report, "artifacts": listed}
        text = _json_bytes(report)
        report_path = self.path(label, REPORT_SUFFIX)
        wanted = {self.path(label, suffix): tree for suffix, tree in artifacts.items()}
        wanted[report_path] = {"": (hashlib.sha256(text).hexdigest(), len(text))}
        for suffix in (*artifacts, REPORT_SUFFIX):
            self._claims.add(label, f"{label.stem}.{suffix}")
        outdated = [path for path, tree in wanted.items() if not self._holds(path, tree)]
        if outdated:
            remove(self._staging)
            self._staging.mkdir()
            for index, path in enumerate(outdated):
                if path == report_path:
                    write_file(self._staging / str(index), [text], durable=True)
                else:
                    self._fetcher.fetch(wanted[path])
                    write_tree(wanted[path], self._fetcher.blobs, self._staging / str(index), durable=True)
            for path in self._published(label) - wanted.keys():
                self._take_away(path)
            # The report goes first: what a build killed here has placed is then on record.
            for index, path in reversed(list(enumerate(outdated))):
                self._place(self._staging / str(index), path)
        self._expected[label] = wanted
        return dict(report)

    def stamps(self, label: Label) -> dict[str, Stamp] | None:
        """Stamps that vouch for a target's published files, or None if someone has changed them.

        Ask after publishing everything: a file written just now has to be waited for.
        """
        stamps: dict[str, Stamp] = {}
        for path, tree in self._expected[label].items():
            if path not in self._stamps and not self._holds(path, tree):
                return None
            stamps.update(self._stamps[path])
        return stamps

    def withdraw(self, label: Label, suffixes: tuple[str, ...] = ()) -> None:
        """Remove a target's artifacts: those on record, and those that it would have had."""
        if name_fault(label.name):
            return
        for path in self._published(label) | {self.path(label, suffix) for suffix in suffixes}:
            if self._claims.is_free_for(label, str(path.relative_to(self._folder))):
                self._take_away(path)
        if self._claims.is_free_for(label, f"{label.stem}.{REPORT_SUFFIX}"):
            remove(self.path(label, REPORT_SUFFIX))

    def withdraw_package(self, package: str) -> None:
        for report in (self._folder / package).glob(f"*.{REPORT_SUFFIX}"):
            self.withdraw(Label(package, report.name.removesuffix(f".{REPORT_SUFFIX}")))

    def write_log(self, label: Label, name: str, content: str | Mapping[str, Any]) -> Path | None:
        path = self._folder / ".logs" / label.stem / name.replace("/", "_")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else _json_bytes(content)
            )
        except OSError:  # The error that the log belongs to matters more.
            return None
        return path

    def path(self, label: Label, suffix: str) -> Path:
        return Path(f"{self._folder}/{label.stem}.{suffix}")

    def _holds(self, path: Path, tree: Tree) -> bool:
        try:
            snapshot = self._tracker.snapshot(path)
            sizes = {name: (snapshot.stamps[file] or (0,))[0] for name, file in snapshot.files.items()}
            if sizes.get("") != tree.get("", (None, None))[1] or self._tracker.tree(snapshot) != tree:
                return False
        except (ChangedWhileRead, Unreadable, OSError, BuildError):
            return False
        self._stamps[path] = snapshot.stamps
        return True

    def _published(self, label: Label) -> set[Path]:
        try:
            suffixes = [
                entry["suffix"]
                for entry in json.loads(self.path(label, REPORT_SUFFIX).read_bytes())["artifacts"]
            ]
            return {self.path(label, suffix) for suffix in suffixes if "/" not in suffix}
        except (OSError, ValueError, LookupError, TypeError):
            return set()

    def _place(self, staged: Path, path: Path) -> None:
        for parent in path.relative_to(self._folder).parents[:-1]:
            if (self._folder / parent).is_file():
                remove(self._folder / parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        if staged.is_dir() or path.is_dir():
            self._take_away(path)
        os.replace(staged, path)

    def _take_away(self, path: Path) -> None:
        if path.is_dir():  # Moved first, so that a half-deleted folder is never seen in its place.
            self._staging.mkdir(exist_ok=True)
            path = path.rename(self._staging / "old")
        remove(path)


def _json_bytes(data: Mapping[str, Any]) -> bytes:
    return (json.dumps(data, indent=2) + "\n").encode()
