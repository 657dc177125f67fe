"""Answers a command that has nothing to do, from its record."""

import os

from modelbuild import summary
from modelbuild.base.record import LAYOUT, CommandRecord, cache_dir


def replay(record: CommandRecord, arguments: list[str]) -> None:
    _sweep(os.path.join(cache_dir(arguments), LAYOUT, "scratch"))
    as_json = "--json" in arguments
    whole = summary.shows_all(len(record.targets), as_json=as_json)
    targets = [
        summary.unpack(label, packed, whole=whole) for label, (_, packed) in record.targets.items() if packed
    ]
    summary.show(targets, record.warnings, as_json=as_json)


def _sweep(folder: str) -> None:
    """Clear what a killed build left in the cache, as opening the store would."""
    if os.path.isdir(folder) and os.access(folder, os.R_OK | os.W_OK) and os.listdir(folder):
        from pathlib import Path

        from modelbuild.store.scratch import Scratch

        Scratch(Path(folder)).sweep()
