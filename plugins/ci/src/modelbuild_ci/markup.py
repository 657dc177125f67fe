"""Text that stays text in Markdown, whatever a user or a model file put in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from modelbuild import printable

# An underscore within a word, and a dot or a colon that starts no link, mean nothing to Markdown.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]")
# GitHub acts on these even after a backslash: mentions, references, links and emoji.
_GITHUB = re.compile(r"@|#(?=\w)|:(?=//|[\w+-]+:)|(?<=www)\.", re.IGNORECASE)
_WORD_JOINER = "&#8288;"


def markdown_text(text: str) -> str:
    """For a paragraph or a table's cell."""
    lines = []
    for line in printable(text).split("\n"):
        line = line.strip().replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        lines.append(_GITHUB.sub(rf"\g<0>{_WORD_JOINER}", _MARKDOWN.sub(r"\\\g<0>", line)))
    return "<br>".join(lines)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell is escaped."""
    lines = ["| " + " | ".join(map(markdown_text, row)) + " |\n" for row in (header, *rows)]
    lines.insert(1, "|" + "---|" * len(header) + "\n")
    return "".join(lines)
