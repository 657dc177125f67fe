"""HTML and SVG in which every string is text unless `element` made it."""

from __future__ import annotations

from html import escape

from modelbuild import printable

#: Lets a page load and run nothing. It also marks a file as a page that may be written over.
POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Markup(str):
    """Text that is already HTML."""


def element(tag: str, /, *children: str, **attributes: str | float) -> Markup:
    """In an attribute's name `_` stands for `-`, and a trailing one is dropped, as in `class_`."""
    written = "".join(_attribute(name, value) for name, value in attributes.items())
    content = "".join(child if isinstance(child, Markup) else escape(printable(child)) for child in children)
    return Markup(f"<{tag}{written}>{content}</{tag}>")


def _attribute(name: str, value: str | float) -> str:
    text = escape(value) if isinstance(value, str) else round(value, 1)
    return f' {name.rstrip("_").replace("_", "-")}="{text}"'
