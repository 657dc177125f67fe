"""Users' text files."""

from __future__ import annotations

import io
import json


def decode_text(data: bytes, errors: str = "replace") -> str:
    """The text of a file in any Unicode encoding, with newlines for its line endings."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()
