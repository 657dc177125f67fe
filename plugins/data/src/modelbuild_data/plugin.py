"""The plugin's hooks."""

from __future__ import annotations

from typing import Any

from modelbuild import File, hookimpl
from modelbuild_data.preprocessing import Preprocessing

modelbuild_api = 1


@hookimpl
def modelbuild_target_keys() -> dict[str, Any]:
    return {"preprocessing": Preprocessing, "labels": File}
