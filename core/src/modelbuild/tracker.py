"""The one door through which a build looks at files, folders and variables.

Each look leaves a stamp in a record, and the short path trusts that record. So a stamp is taken
before the reading that it vouches for, and never while another edit could leave it unchanged.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from dataclasses import dataclass, field
from pathlib import Path

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.api.execution import Tree
from modelbuild.base.record import CommandRecord
from modelbuild.base.stamps import OUTPUT_FOLDER, Stamp, listing, stamp, value_digest
from modelbuild.store.blobs import file_digest
from modelbuild.store.database import Database

_SECOND = 10**9
# File times advance in ticks: up to 10 ms on Linux, and up to 2 s where they have no fraction.
_TICK = 11 * 10**6
_COARSE_TICK = 2 * _SECOND
NOT_CONTENT = (".git", ".DS_Store", "__pycache__", OUTPUT_FOLDER)
_MAX_FILES = 200_000


class ChangedWhileRead(Exception):
    """A file is no longer what this build took it for."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


class Unreadable(Exception):
    """A file's content cannot be had. Only the stages that need it fail."""

    def __init__(self, path: str, reason: str, hint: str, code: str) -> None:
        super().__init__(path)
        self.path, self.reason, self.hint, self.code = path, reason, hint, code

    def error(self, shown_as: str) -> BuildError:
        return BuildError(f"cannot read {shown_as}: {self.reason}", hint=self.hint, code=self.code)


@dataclass(eq=False)
class Snapshot:
    """Files below `root` as they were at one moment: each one's path in a tree, and on disk."""

    root: Path
    files: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, Stamp] = field(default_factory=dict)
    tree: Tree | None = None
    #: The file that the user named, when `root` is only a folder above it.
    named: Path | None = None
    #: Names that are left out, at any depth.
    ignored: tuple[str, ...] = NOT_CONTENT


class Tracker:
    def __init__(self, database: Database | None = None) -> None:
        """Without a database, digests are not remembered."""
        self.record = CommandRecord()
        #: Files that have changed under this build too often to be tried again.
        self.always_changing: set[str] = set()
        self.database = database or Database(Path(os.devnull), read_only=True)
        self._too_new: set[str] = set()

    def variable(self, name: str) -> str | None:
        value = os.environ.get(name)
        self.record.variables.setdefault(name, value_digest(value))
        return value

    def exists(self, path: Path) -> bool:
        return self.record.exists.setdefault(str(path), os.path.exists(path))

    def read(self, path: Path, limit: int = -1) -> bytes | None:
        """A file's content, or None if there is no such file."""
        self.record.stamps.setdefault(str(path), self.stamp(str(path)))
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return file.read(limit)

    def watch_build_file(self, path: Path) -> bool:
        """Whether it is there. A change to it makes only the targets that then differ stale."""
        if str(path) not in self.record.build_files:
            self.record.build_files[str(path)] = self.stamp(str(path))
        return os.path.isfile(path)

    def digest(self, path: str) -> str | None:
        """A file's SHA-256, or None if there is no such file or it cannot be read as it is."""
        seen = self.stamp(path)
        self.record.stamps.setdefault(path, seen)
        with contextlib.suppress(ChangedWhileRead, Unreadable):
            if seen and os.path.isfile(path):
                return self._content(path, seen)[0]
        return None

    def listing(self, kind: str, folder: Path) -> list[str]:
        if known := self.record.listings.get((kind, str(folder))):
            return known[1]
        seen = stamp(str(folder))
        # With no stamp, the short path compares the names themselves.
        trusted = seen if seen is None or time.time_ns() - seen[2] > _tick(seen) else (0, 0, 0, 0)
        return self.record.listings.setdefault((kind, str(folder)), (trusted, listing(kind, str(folder))))[1]

    def stamp(self, path: str) -> Stamp:
        """A stamp that any later edit will change. For a file written just now, that means a wait."""
        for _ in range(3):
            now, seen = time.time_ns(), stamp(path)
            if seen is None or (wait := seen[2] + _tick(seen) - now) < 0:
                return seen
            if wait > 2 * _TICK:
                break
            time.sleep(wait / _SECOND)
        self._too_new.add(path)
        self.record.reusable = False
        return seen

    def vouches_for(self, snapshot: Snapshot) -> bool:
        """Whether any later edit is sure to change its stamps."""
        return self._too_new.isdisjoint(snapshot.stamps)

    def snapshot(self, path: Path, ignored: tuple[str, ...] = NOT_CONTENT) -> Snapshot:
        """Stamp a file, or a folder and all that is in it."""
        snapshot = Snapshot(path, ignored=ignored)
        self.extend(snapshot, str(path), "")
        return snapshot

    def extend(self, snapshot: Snapshot, path: str, name: str, above: tuple[int, ...] = ()) -> None:
        """Add a file or folder to a snapshot, under `name`."""
        snapshot.stamps[path] = self.stamp(path)
        if snapshot.stamps[path] is None:
            return
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            snapshot.files[name] = path
        elif stat.S_ISDIR(status.st_mode) and status.st_ino not in above:
            children = sorted(child for child in os.listdir(path) if child not in snapshot.ignored)
            if name and not children:
                snapshot.files[f"{name}/"] = path
            for child in children:
                self.extend(
                    snapshot, f"{path}/{child}", f"{name}/{child}".lstrip("/"), (*above, status.st_ino)
                )
        if len(snapshot.files) > _MAX_FILES:
            raise UsageError(
                f"{snapshot.root} holds over {_MAX_FILES:,} files", hint="name a narrower folder"
            )

    def tree(self, snapshot: Snapshot) -> Tree:
        """The content of a snapshot. Only files whose stamps are new are read."""
        if snapshot.tree is None:
            snapshot.tree = {
                name: ("", 0) if name.endswith("/") else self._content(path, snapshot.stamps[path])
                for name, path in snapshot.files.items()
            }
        return snapshot.tree

    def _content(self, path: str, seen: Stamp) -> tuple[str, int]:
        assert seen is not None
        if path in self.always_changing:
            raise Unreadable(path, "it keeps changing", "build again once it is written", "source_changing")
        known = self.database.get("digest", path)
        if known and tuple(known[0]) == seen:
            return known[1], seen[0]
        try:
            digest = file_digest(path)
        except FileNotFoundError:
            raise ChangedWhileRead(path) from None
        except OSError as error:
            raise Unreadable(path, str(error.strerror), "check its permissions", "unreadable") from None
        if stamp(path) != seen:
            raise ChangedWhileRead(path)
        if path not in self._too_new:
            self.database.put("digest", path, [seen, digest])
        return digest, seen[0]


def _tick(seen: tuple[int, int, int, int]) -> int:
    return _TICK if seen[2] % _SECOND else _COARSE_TICK
