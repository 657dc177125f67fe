"""Frozen dataclasses from JSON objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any


def known_fields(cls: type[Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that `cls` has fields for, so that a field can be added without a new version."""
    known = {field.name: data[field.name] for field in dataclasses.fields(cls) if field.name in data}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in known.items()}
