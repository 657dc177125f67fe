"""Answers a command that has nothing to do, from its record."""

import os

from modelbuild import summary
from modelbuild.base.record import LAYOUT, CommandRecord, cache_dir


def summaries(record: CommandRecord) -> list[summary.TargetSummary]:
    return [summary.TargetSummary(**fields) for _, fields in record.targets.values() if fields]


def replay(record: CommandRecord, arguments: list[str]) -> None:
    _sweep(os.path.join(cache_dir(arguments), LAYOUT, "scratch"))
    summary.show(summaries(record), record.warnings, as_json="--json" in arguments)


def _sweep(folder: str) -> None:
    """Clear what a killed build left in the cache, as opening the store would."""
    if os.path.isdir(folder) and os.access(folder, os.R_OK | os.W_OK) and os.listdir(folder):
        from pathlib import Path

        from modelbuild.store.scratch import Scratch

        Scratch(Path(folder)).sweep()
