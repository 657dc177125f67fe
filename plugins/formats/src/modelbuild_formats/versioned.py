"""JSON files that carry their format's version."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild import BuildError


def write_versioned(path: Path, version: int, data: Mapping[str, Any]) -> None:
    """Write a JSON object, with `version` as its first key."""
    path.write_text(json.dumps({"version": version, **data}, indent=1) + "\n", encoding="utf-8")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read that object without its `version`, and refuse one that is later than `newest`."""
    data: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    if (version := data.pop("version")) > newest:
        raise BuildError(
            f"{path.name} has version {version}, and this modelbuild reads up to {newest}",
            hint="upgrade modelbuild",
            code="newer_format",
        )
    return data
