"""Users' text files."""

from __future__ import annotations

import io
import json
from pathlib import Path


def decode_text(data: bytes, errors: str = "replace") -> str:
    """The text of a file in any Unicode encoding, with newlines for its line endings."""
    return _as_text(io.BufferedReader(io.BytesIO(data)), errors).read()


def open_text(path: Path) -> io.TextIOWrapper:
    """Like `decode_text`, for a file that is read a line at a time."""
    return _as_text(path.open("rb"), "replace")


def _as_text(stream: io.BufferedReader, errors: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors)
