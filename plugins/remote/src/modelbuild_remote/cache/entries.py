"""A result as the JSON form of the Remote Execution API's `ActionResult`.

Files are its `outputFiles`. What that message has no field for travels as JSON in `stdoutRaw`: the
format's version, the empty folders, the notes, and a checksum that ties all of it to the key.
"""

from __future__ import annotations

import base64
import hashlib
import json
import math
import os
import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from modelbuild import Notes, Result
from modelbuild_remote.cache.faults import Damaged

VERSION = 1
MAX_BYTES = 16 << 20
_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 1024
_MAX_NOTES_DEPTH = 64


def encode(key: str, result: Result) -> bytes:
    files = [
        {"path": path, "digest": {"hash": digest, "sizeBytes": str(size)}}
        for path, (digest, size) in result.files.items()
        if not path.endswith("/")
    ]
    rest = {
        "version": VERSION,
        "folders": [path.removesuffix("/") for path in result.files if path.endswith("/")],
        "notes": result.notes,
        "checksum": _checksum(key, result),
    }
    stdout = base64.b64encode(json.dumps(rest).encode()).decode()
    return json.dumps({"outputFiles": files, "stdoutRaw": stdout}).encode()


def decode(key: str, body: bytes) -> Result:
    """Raises `Damaged` unless the entry is whole, belongs to `key`, and is safe to use."""
    try:
        action = json.loads(body)
        rest = json.loads(base64.b64decode(action["stdoutRaw"], validate=True))
        _require(rest["version"] == VERSION, "an unknown format version")
        # A server may re-encode the message, which leaves out empty lists and zeros.
        files = {file["path"]: _blob(file["digest"]) for file in action.get("outputFiles", ())}
        _require(not any(path.endswith("/") for path in files), "an unsafe path")
        files |= {folder + "/": ("", 0) for folder in rest["folders"]}
        result = Result(dict(sorted(files.items())), rest["notes"])
        _require(_are_safe(files), "an unsafe path")
        _require(_are_notes(result.notes), "malformed notes")
        _require(rest["checksum"] == _checksum(key, result), "a wrong checksum")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Damaged("sent something that is not a cache entry") from None
    return result


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Damaged(f"sent an entry with {otherwise}")


def _checksum(key: str, result: Result) -> str:
    return hashlib.sha256(json.dumps([key, sorted(result.files.items()), result.notes]).encode()).hexdigest()


def _blob(digest: Any) -> tuple[str, int]:
    size = str(digest.get("sizeBytes", 0))
    _require(re.fullmatch("[0-9a-f]{64}", digest["hash"]), "a malformed digest")
    _require(re.fullmatch("[0-9]{1,18}", size), "a malformed size")
    return digest["hash"], int(size)


def _are_safe(paths: Collection[str]) -> bool:
    """Whether all can be created, each in a place of its own, inside one folder."""
    places = {path.removesuffix("/") for path in paths}
    return (
        len(places) == len(paths)
        and all(_stays_inside(os.fsencode(place)) for place in places)
        and places.isdisjoint(str(parent) for place in places for parent in PurePosixPath(place).parents)
    )


def _stays_inside(path: bytes) -> bool:
    return (
        len(path) <= _MAX_PATH_BYTES
        and b"\0" not in path
        and all(name not in (b"", b".", b"..") and len(name) <= _MAX_NAME_BYTES for name in path.split(b"/"))
    )


def _are_notes(notes: Any) -> bool:
    try:
        Notes.from_json(notes)
    except ValueError:
        return False
    return _is_plain(notes, _MAX_NOTES_DEPTH)


def _is_plain(value: Any, depth: int) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_plain(item, depth - 1) for item in items)
    return not isinstance(value, float) or math.isfinite(value)
