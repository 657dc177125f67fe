"""The plugin's hooks."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from modelbuild import File, Suggestion, hookimpl
from modelbuild_data.preprocessing import Preprocessing

modelbuild_api = 1


@hookimpl
def modelbuild_target_keys() -> dict[str, Any]:
    return {"preprocessing": Preprocessing, "labels": File}


@hookimpl(tryfirst=True)  # What was found goes before other plugins' examples.
def modelbuild_suggest_keys(source: Path) -> list[Suggestion]:
    from modelbuild_data.suggestions import suggest_keys

    return list(suggest_keys(source))
