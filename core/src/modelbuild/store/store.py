"""One cache folder, as a command uses it."""

from __future__ import annotations

import contextlib
import errno
import os
from pathlib import Path
from typing import Any

from modelbuild.api.errors import UsageError
from modelbuild.api.execution import Blobs, MissingBlob, Result
from modelbuild.base.record import LAYOUT
from modelbuild.store.blobs import BlobStore
from modelbuild.store.database import Database, is_ours
from modelbuild.store.scratch import Scratch, remove

_MARK = "modelbuild-cache"


class Store:
    """Blobs, results and scratch space. It is also a `Cache`, which is how a read-only one is used."""

    def __init__(self, cache_dir: Path, *, read_only: bool = False) -> None:
        self.folder = cache_dir.resolve() / LAYOUT
        self.scratch = Scratch(self.folder / "scratch")
        self.blobs = BlobStore(self.folder / "blobs", self.scratch.new_path)
        self.database = Database(self.folder / "index.sqlite", read_only=read_only)
        self._read_only = read_only
        if not read_only:
            _claim(self.folder)
            for folder in (self.folder, *(self.folder / name for name in ("blobs", "records", "scratch"))):
                if folder.is_file() and not folder.stat().st_size:
                    remove(folder)
                elif folder.is_file():
                    raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(folder))
                elif folder.exists() and not os.access(folder, os.W_OK):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
            self.scratch.sweep()

    def get(self, key: str) -> Result | None:
        value = self.database.get("result", key)
        if value is None:
            return None
        if not self._read_only:
            self.database.touch("result", key)
        return result_from_json(value)

    def fetch(self, digest: str, blobs: Blobs) -> bool:
        with contextlib.suppress(MissingBlob):
            blobs.write(digest, self.blobs.read(digest))
        return blobs.has(digest)

    def put(self, key: str, result: Result, blobs: Blobs) -> None:
        if not self._read_only:
            self.database.put("result", key, {"files": result.files, "notes": result.notes})
            self.database.flush()

    def close(self) -> None:
        self.database.close()
        self.scratch.close()


class TemporaryStore(Store):
    """Stands in, for one command, for a cache that cannot be written."""

    def __init__(self) -> None:
        import tempfile

        self._home = Scratch(Path(tempfile.gettempdir(), f"modelbuild-stores-{os.getuid()}"))
        self._home.sweep()
        super().__init__(self._home.new_path())

    def close(self) -> None:
        super().close()
        remove(self.folder)
        self._home.close()


def _claim(folder: Path) -> None:
    """Mark the folder as a cache, unless it holds someone's files. The first release left no mark."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / _MARK).exists():
        return
    is_used = any(path.is_file() and path.stat().st_size for path in folder.rglob("*"))
    is_cache = is_ours(folder / "index.sqlite") or any(folder.glob("blobs/??/" + "[0-9a-f]" * 64))
    # The mark is looked for again, since another build may have filled the folder just now.
    if is_used and not is_cache and not (folder / _MARK).exists():
        raise UsageError(
            f"{folder} holds files, and is not a modelbuild cache",
            hint="name an empty or new folder in --cache-dir or MODELBUILD_CACHE_DIR",
            code="not_a_cache",
        )
    (folder / _MARK).touch()  # Empty, so that a full disk can take it.


def result_from_json(value: Any) -> Result:
    return Result({path: (digest, size) for path, (digest, size) in value["files"].items()}, value["notes"])
