"""Names and literals in C++, for any text."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

_PLAIN_LABEL = re.compile(r"//:[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")


def short_namespace(name: str) -> str:
    """The one that firmware writes. Several targets can have it, as `a-b` and `a_b` do."""
    return re.sub(r"^(?=\d)", "m", "_".join([*_words(name), "model"]))


def own_namespace(label: str, name: str) -> str:
    """The one that holds the symbols, which no other target of the workspace has."""
    short = short_namespace(name)
    if _PLAIN_LABEL.fullmatch(label):
        return short
    mark = hashlib.sha256(label.encode()).hexdigest()[:8]
    return f"{short.removesuffix('model') or 'm'}{mark}_model"


def camel_names(names: Sequence[str]) -> list[str]:
    """Distinct parts of identifiers."""
    parts = ["".join(word[0].upper() + word[1:] for word in _words(name)) for name in names]
    return parts if len(set(parts)) == len(parts) else [f"{part}_{n}" for n, part in enumerate(parts)]


def type_name(dtype: str) -> str:
    return {"float32": "float", "bool": "bool"}.get(dtype, f"{dtype}_t")


def string_literal(text: str) -> str:
    escaped = re.sub(rb"[^\w ./:-]", lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'


def float_literal(value: float) -> str:
    return f"{value:.8e}f"


def byte_lines(content: bytes) -> Iterator[str]:
    """The body of an array."""
    for start in range(0, len(content), 16):
        yield f"    0x{content[start : start + 16].hex(',').replace(',', ', 0x')},\n"


def number_lines(values: NDArray[Any]) -> Iterator[str]:
    """The body of an array."""
    flat, is_float = values.ravel(), values.dtype.kind == "f"
    width = 5 if is_float else 16
    for start in range(0, flat.size, width):
        row = flat[start : start + width].tolist()
        yield f"    {', '.join(float_literal(each) if is_float else str(each).lower() for each in row)},\n"


def _words(text: str) -> list[str]:
    """The runs of ASCII letters and digits, with accents removed."""
    unaccented = "".join(
        char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)
    )
    return re.findall(r"[A-Za-z0-9]+", unaccented)
