"""Measuring, trimming and verifying a store."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from modelbuild.api.errors import UsageError
from modelbuild.api.sizes import parse_size
from modelbuild.store.blobs import tree_blobs
from modelbuild.store.scratch import remove
from modelbuild.store.store import Store, result_from_json

_DEFAULT_LIMIT = "10GiB"
_FORGET_SECONDS = 30 * 24 * 3600
# Trimming by itself goes below the limit, so that it is not needed again after every build.
_TRIM_TO = 0.8


def size_limit() -> int:
    try:
        return parse_size(os.environ.get("MODELBUILD_CACHE_SIZE") or _DEFAULT_LIMIT)
    except UsageError as error:
        raise error.at("MODELBUILD_CACHE_SIZE") from None


def stats(store: Store) -> dict[str, int]:
    blobs = _blobs(store)
    size = sum(status.st_size for status in blobs.values())
    return {"results": len(store.database.items("result")), "files": len(blobs), "bytes": size}


def keep_to_limit(store: Store, limit: int) -> None:
    """Called after a build. It counts what was added, so that it rarely has to list the store."""
    added, store.blobs.added_bytes = store.blobs.added_bytes, 0
    if not added:
        return
    known = store.database.add("count", "bytes", added)
    size = stats(store)["bytes"] if known is None else known
    if size > limit:
        collect(store, int(limit * _TRIM_TO))
    elif known is None:
        store.database.put("count", "bytes", size)


def collect(store: Store, limit: int) -> dict[str, int]:
    """Keep the most recently used results that fit, and all that a running build has touched."""
    in_use_since = min(store.scratch.sweep(), default=float("inf")) - 1
    blobs = _blobs(store)
    kept = {digest for digest, status in blobs.items() if status.st_ctime >= in_use_since}
    size = sum(blobs[digest].st_size for digest in kept)
    dropped = []
    for key, value, used in store.database.items("result"):
        needed = set(tree_blobs(result_from_json(value).files)) & blobs.keys() - kept if value else set()
        extra = sum(blobs[digest].st_size for digest in needed)
        if value and (used >= in_use_since or (limit and size + extra <= limit)):
            kept |= needed
            size += extra
        else:
            dropped.append(key)
    store.database.delete("result", dropped)
    for digest in blobs.keys() - kept:
        remove(store.blobs.path(digest))
    store.database.put("count", "bytes", size)
    _forget_old_notes(store)
    freed = sum(status.st_size for status in blobs.values()) - size
    return {"removed_results": len(dropped), "freed_bytes": freed, "bytes": size}


def verify(store: Store) -> dict[str, int]:
    """Read everything, and remove what is damaged."""
    database_damaged = not store.database.is_intact()
    blobs = _blobs(store)
    damaged = {digest for digest in blobs if not store.blobs.is_intact(digest)}
    broken = [
        key
        for key, value, _ in store.database.items("result")
        if value is None or damaged.intersection(tree_blobs(result_from_json(value).files))
    ]
    store.database.delete("result", broken)
    return {"files": len(blobs), "damaged": len(damaged) + database_damaged, "removed_results": len(broken)}


def _blobs(store: Store) -> dict[str, os.stat_result]:
    return {path.name: status for path, status in _files(store.blobs.folder, "??/*", "[0-9a-f]{64}").items()}


def _files(folder: Path, pattern: str, name: str) -> dict[Path, os.stat_result]:
    """Only those that have the kind of name that we give: anything else is someone's own."""
    found = {}
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            if re.fullmatch(name, path.name):
                found[path] = path.stat()
    return found


def _forget_old_notes(store: Store) -> None:
    cutoff = time.time() - _FORGET_SECONDS
    for kind in ("digest", "imports", "owners", "history"):
        store.database.delete(kind, [key for key, _, used in store.database.items(kind) if used < cutoff])
    for path, status in _files(store.folder / "records", "*", r"[0-9a-f]{32}(\.\d+)?").items():
        if status.st_mtime < cutoff:
            remove(path)
