"""Labels, which name one target, and patterns, which name several."""

from __future__ import annotations

import re
from typing import NamedTuple

from modelbuild.api.errors import UsageError

_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f\\:*?"<>|]')
_MAX_NAME_BYTES = 200


class Label(NamedTuple):
    package: str
    name: str

    def __str__(self) -> str:
        return f"//{self.package}:{self.name}"

    @property
    def stem(self) -> str:
        """Its artifacts' path below `build-out/`, without a suffix."""
        return f"{self.package}/{self.name}".lstrip("/")


class Pattern(NamedTuple):
    package: str
    #: None for every target.
    name: str | None
    recursive: bool = False
    negative: bool = False


def is_label(text: str) -> bool:
    return text.startswith(("//", ":"))


def is_pattern(text: str) -> bool:
    """On the command line, a package may also be relative to the current one: `pkg:name` or `pkg/...`."""
    return is_label(text) or (":" in text and "://" not in text) or text.rpartition("/")[2] == "..."


def name_fault(name: str) -> str | None:
    """Why this cannot be a target's name, which becomes a path below `build-out/`."""
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or name.startswith(("/", "\\")):
        return "would leave build-out/"
    if not all(part and part == part.strip() and part[0] != "." for part in parts):
        return "is empty, or has a part that starts with a dot or a space"
    if name == "all":
        return "is taken: in a pattern it stands for every target"
    if found := _FORBIDDEN.search(name):
        return f"holds {found[0]!r}, which not every file system allows"
    return f"is over {_MAX_NAME_BYTES} bytes long" if len(name.encode()) > _MAX_NAME_BYTES else None


def parse_pattern(text: str, current_package: str) -> Pattern:
    body = text.removeprefix("-")
    if not is_pattern(body):
        raise UsageError(f"`{text}` is not a pattern", hint=f"patterns start with // or :, like //{body}")
    path, colon, name = body.replace("\\", "/").partition(":")
    path = path if path.startswith("//") else f"{current_package}/{path.removeprefix('./')}"
    parts = [part for part in path.split("/") if part]
    recursive = parts[-1:] == ["..."]
    package = "/".join(parts[:-1] if recursive else parts)
    if not colon:
        name = "all" if recursive else "".join(parts[-1:])
    everything = name in ("all", "*")
    if not name or {".", "..", "..."} & set(package.split("/")) or (recursive and not everything):
        raise UsageError(
            f"`{text}` is not a valid pattern", hint="write //package:name, //package:all or //..."
        )
    return Pattern(package, None if everything else name, recursive, text.startswith("-"))


def parse_label(text: str, current_package: str) -> Label:
    pattern = parse_pattern(text, current_package)
    if pattern.name is None:
        raise UsageError(f"`{text}` names several targets", hint="name one, like //package:name")
    return Label(pattern.package, pattern.name)
