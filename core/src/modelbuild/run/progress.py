"""What the user sees while stages run: live rows on a terminal, plain lines anywhere else."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from modelbuild.base import terminal
from modelbuild.plan.base_plan import BasePlan
from modelbuild.plan.graph import StageNode
from modelbuild.run.history import FIRST_BUILD, History
from modelbuild.run.manifest import Manifest
from modelbuild.run.results import StageResult

if TYPE_CHECKING:
    from modelbuild.run.live import LiveRows


class Progress:
    def __init__(
        self, total: int, plans: Mapping[str, BasePlan], history: History | None, *, verbose: bool
    ) -> None:
        self._total = total
        self._plans = plans
        self._history = history
        self._verbose = verbose
        self._settled = 0
        self._running: set[StageNode] = set()
        self._explained: set[str] = set()
        self._live: LiveRows | None = None
        self._open = True
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._open = False
            if self._live:
                self._live.close()

    def started(self, node: StageNode, manifest: Manifest, changed_reads: Sequence[str]) -> None:
        with self._lock:
            self._running.add(node)
            if self._open and terminal.is_terminal():
                if self._live is None:
                    from modelbuild.run.live import LiveRows

                    self._live = LiveRows(self._total, self._settled)
                self._live.add(node, _title(node))
            self._explain(node, manifest, changed_reads)

    def progressed(self, node: StageNode, text: str) -> None:
        with self._lock:
            if self._live:
                self._live.update(node, f"{_title(node)}: {text}")
            elif node.labels:
                self._say(f"{_title(node)}: {text}")

    def finished(self, node: StageNode, done: StageResult) -> None:
        with self._lock:
            self._settled += 1
            if self._live:
                self._live.settle(node, self._settled)
            if node in self._running:
                if node.labels and (self._verbose or not self._live):
                    verb = "failed after" if done.status == "failed" else "took"
                    self._say(f"[{self._settled}/{self._total}] {_title(node)} {verb} {done.seconds:.1f} s")
                if self._verbose and done.outcome.log:
                    self._say(done.outcome.log.rstrip())

    def _explain(self, node: StageNode, manifest: Manifest, changed_reads: Sequence[str]) -> None:
        """One line for each target that is rebuilt, at the first of its stages that runs."""
        label = next((label for label in node.labels if label not in self._explained), None)
        self._explained.update(node.labels)
        if label and self._history and node in self._plans[label].own_nodes:
            causes = self._history.causes(self._plans[label], node, manifest, changed_reads)
            if causes and causes != [FIRST_BUILD]:
                self._say(f"rebuilding {label}: {'; '.join(causes)}")

    def _say(self, text: str) -> None:
        if self._open:
            (self._live.print if self._live else terminal.say)(terminal.paint(text))


def _title(node: StageNode) -> str:
    others = f" (+{len(node.labels) - 1})" if node.labels[1:] else ""
    return " ".join((node.stage.name, *node.labels[:1])) + others
