"""JSON values by kind and key, in SQLite. A damaged row is a miss; a damaged file starts again."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_SCHEMA = """CREATE TABLE IF NOT EXISTS entries (
    kind TEXT, key BLOB, value BLOB, checksum INTEGER, used REAL, PRIMARY KEY (kind, key))"""
# Faults of the moment or of the machine, which say nothing against the file.
_NOT_DAMAGE = (
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "SQLITE_FULL",
    "SQLITE_IOERR",
    "SQLITE_CANTOPEN",
    "SQLITE_PROTOCOL",
)
_ATTEMPTS = 4
# On a full disk every call fails, and retrying each of them would make the error slow to come.
_REST_SECONDS = 1.0


class Database:
    """Writes wait in memory until `flush`. Safe to share between threads."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path = path
        self._read_only = read_only
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._unwritten: dict[tuple[str, str], bytes] = {}
        self._touched: set[tuple[str, str]] = set()
        self._gave_up_at = -_REST_SECONDS

    def get(self, kind: str, key: str) -> Any:
        if (value := self._unwritten.get((kind, key))) is not None:
            return json.loads(value)
        query = "SELECT value, checksum FROM entries WHERE kind = ? AND key = ?"
        row = self._try(lambda db: db.execute(query, (kind, os.fsencode(key))).fetchone())
        return _decode(os.fsencode(key), *row) if row else None

    def put(self, kind: str, key: str, value: Any) -> None:
        with self._lock:
            self._unwritten[kind, key] = json.dumps(value).encode()

    def add(self, kind: str, key: str, amount: int) -> int | None:
        """Add to a stored number, if there is one. Builds that end together may lose a count."""
        total = self.get(kind, key)
        if total is not None:
            self.put(kind, key, total := total + amount)
            self.flush()
        return total  # type: ignore[no-any-return]

    def touch(self, kind: str, key: str) -> None:
        with self._lock:
            self._touched.add((kind, key))

    def items(self, kind: str) -> list[tuple[str, Any, float]]:
        """Each key, its value (None if damaged) and when it was last used, newest first."""
        self.flush()
        query = (
            "SELECT key, value, checksum, CAST(used AS REAL) FROM entries WHERE kind = ? ORDER BY used DESC"
        )
        rows = self._try(lambda db: db.execute(query, (kind,)).fetchall()) or []
        return [
            (os.fsdecode(key), _decode(key, value, checksum), used or 0.0)
            for key, value, checksum, used in rows
            if isinstance(key, bytes)
        ]

    def delete(self, kind: str, keys: list[str]) -> None:
        rows = [(kind, os.fsencode(key)) for key in keys]
        self._try(lambda db: db.executemany("DELETE FROM entries WHERE kind = ? AND key = ?", rows))

    def is_intact(self) -> bool:
        """Check the whole file, and start a new one if it is damaged."""
        if not self._path.exists():
            return True
        verdict = self._try(lambda db: db.execute("PRAGMA integrity_check").fetchone(), attempts=1)
        if verdict != ("ok",):
            self._discard()
        return bool(verdict == ("ok",))

    def flush(self) -> None:
        def write(db: sqlite3.Connection) -> None:
            now = time.time()
            rows = [(kind, os.fsencode(key), value) for (kind, key), value in self._unwritten.items()]
            db.executemany(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)",
                [(kind, key, value, zlib.crc32(key + value), now) for kind, key, value in rows],
            )
            db.executemany(
                "UPDATE entries SET used = ? WHERE kind = ? AND key = ?",
                [(now, kind, os.fsencode(key)) for kind, key in self._touched],
            )

        with self._lock:
            if self._unwritten or self._touched:
                self._try(write)
                self._unwritten, self._touched = {}, set()

    def close(self) -> None:
        with self._lock:
            self.flush()
            self._disconnect()

    def _try(self, action: Callable[[sqlite3.Connection], T], attempts: int = _ATTEMPTS) -> T | None:
        with self._lock:
            if time.monotonic() - self._gave_up_at < _REST_SECONDS:
                attempts = 1
            for attempt in range(attempts):
                try:
                    with self._connect() as connection:
                        return action(connection)
                except (sqlite3.Error, UnicodeError, MemoryError) as error:
                    self._disconnect()
                    if self._read_only:
                        break
                    if (getattr(error, "sqlite_errorname", None) or "").startswith(_NOT_DAMAGE):
                        time.sleep(0.01 * attempt)
                    else:
                        self._discard()
            self._gave_up_at = time.monotonic()
            return None

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            uri = self._path.as_uri() + ("?immutable=1" if self._read_only else "")
            self._connection = sqlite3.connect(uri, uri=True, timeout=10, check_same_thread=False)
            if not self._read_only:
                # Rows carry checksums and the file can be thrown away, so it need not survive a power cut.
                self._connection.execute("PRAGMA synchronous = OFF")
                self._connection.execute("PRAGMA journal_mode = TRUNCATE")
                self._connection.execute(_SCHEMA)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _discard(self) -> None:
        self._disconnect()
        for suffix in ("", "-journal"):
            with contextlib.suppress(OSError):
                os.unlink(f"{self._path}{suffix}")


def is_ours(path: Path) -> bool:
    """SQLite keeps a table's definition, as it was written, in the file's first page."""
    try:
        with open(path, "rb") as file:
            return _SCHEMA.partition("entries")[2].encode() in file.read(1 << 16)
    except OSError:
        return False


def _decode(key: bytes, value: object, checksum: object) -> Any:
    return json.loads(value) if isinstance(value, bytes) and zlib.crc32(key + value) == checksum else None
