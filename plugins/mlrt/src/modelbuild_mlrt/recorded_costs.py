"""`costs.json`: the measured nanoseconds of each op key of one keyed module."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelbuild import BuildError

VERSION = 1

_RECORD_AGAIN = "remove `options.costs`, and record the file again with `build run --record-costs`"


@dataclass(frozen=True)
class RecordedCosts:
    """Nanoseconds, by op key."""

    ops: Mapping[int, int] = field(default_factory=dict)
    #: For an op that is a whole loop, those of one step.
    steps: Mapping[int, int] = field(default_factory=dict)


def write_costs(path: Path, module: str, costs: RecordedCosts) -> None:
    fields = {
        "version": VERSION,
        "module": module,
        "nanoseconds": dict(sorted(costs.ops.items())),
        "step_nanoseconds": dict(sorted(costs.steps.items())),
    }
    path.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")


def read_costs(path: Path, module: str) -> RecordedCosts:
    """The costs in a file, which must have been recorded for the module with this digest."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > VERSION:
            message = f"{path} has version {fields['version']}, and this modelbuild reads up to {VERSION}"
            raise BuildError(message, hint="upgrade modelbuild", code="newer_format", key="options.costs")
        if fields["module"] != module:
            message = f"{path} was recorded for another module: the model or its options have changed since"
            raise BuildError(message, hint=_RECORD_AGAIN, code="stale_costs", key="options.costs")
        return RecordedCosts(_by_key(fields["nanoseconds"]), _by_key(fields.get("step_nanoseconds", {})))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError):
        message = f"{path} is not a file of recorded costs"
        raise BuildError(message, hint=_RECORD_AGAIN, code="bad_costs", key="options.costs") from None


def _by_key(costs: Mapping[str, Any]) -> dict[int, int]:
    return {int(key): min(max(1, int(cost)), 2**32 - 1) for key, cost in costs.items()}
