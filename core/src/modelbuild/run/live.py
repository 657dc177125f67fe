"""The rows that rich draws on a terminal: a bar for the build, and one for each running stage."""

from __future__ import annotations

from collections.abc import Hashable

from rich.console import Console, Group
from rich.live import Live
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column

from modelbuild.base.terminal import paint


class LiveRows:
    def __init__(self, total: int, settled: int) -> None:
        self._console = Console(stderr=True, highlight=False)
        title = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        self._stages = Progress(
            SpinnerColumn(), TimeElapsedColumn(), title, console=self._console, expand=True
        )
        self._bar = Progress(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=self._console)
        self._whole = self._bar.add_task("", total=total, completed=settled)
        self._rows: dict[Hashable, TaskID] = {}
        self._live = Live(
            Group(self._stages, self._bar), console=self._console, transient=True, redirect_stdout=False
        )
        self._live.start()

    def add(self, key: Hashable, title: str) -> None:
        self._rows[key] = self._stages.add_task(paint(title), total=None)

    def update(self, key: Hashable, title: str) -> None:
        self._stages.update(self._rows[key], description=paint(title))

    def settle(self, key: Hashable, settled: int) -> None:
        if key in self._rows:
            self._stages.remove_task(self._rows.pop(key))
        self._bar.update(self._whole, completed=settled)

    def print(self, text: str) -> None:
        self._console.print(text, markup=False, emoji=False, soft_wrap=True)

    def close(self) -> None:
        self._live.stop()
