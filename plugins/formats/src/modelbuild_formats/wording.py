"""How names, counts, shapes and other libraries' errors read in messages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def listed(items: Iterable[object], limit: int = 8, *, form: str = "`{}`") -> str:
    """The distinct items in order, each written by `form`: "`a`, `b` and 3 more"."""
    texts = list(dict.fromkeys(form.format(item) for item in items))
    rest = len(texts) - limit
    return ", ".join(texts[:limit]) + (f" and {rest} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 layer", "1,200 layers"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shape_text(shape: Sequence[int | None] | None) -> str:
    """A shape as "[?, 28, 28]", or "any shape" for an unknown rank."""
    if shape is None:
        return "any shape"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def gist(message: str | BaseException, limit: int = 240) -> str:
    """The start of a library's message, which can fill pages, on one line."""
    text = " ".join(str(message).split())
    if not text and isinstance(message, BaseException):
        return type(message).__name__
    return text if len(text) <= limit else text[:limit] + "..."
