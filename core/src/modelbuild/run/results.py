"""What became of the stages of a build."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from modelbuild.api.errors import BuildError
from modelbuild.api.execution import Outcome, Result, Tree
from modelbuild.api.notes import Notes
from modelbuild.plan.graph import StageNode, StageOutput
from modelbuild.run.manifest import Manifest
from modelbuild.store.blobs import subtree


@dataclass(frozen=True)
class StageResult:
    """What became of one key: `cached`, `remote`, `ran` or `failed`."""

    key: str
    status: str
    outcome: Outcome
    start: float = 0.0
    seconds: float = 0.0

    @functools.cached_property
    def notes(self) -> Notes:
        return Notes.from_json(self.outcome.result.notes)


@dataclass
class Results:
    by_node: dict[StageNode, StageResult] = field(default_factory=dict)
    manifests: dict[StageNode, Manifest] = field(default_factory=dict)

    def content(self, output: StageOutput) -> Tree:
        return subtree(self.by_node[output.node].outcome.result.files, output.path)


def failure(error: BuildError) -> Outcome:
    return Outcome(Result({}, {}), error)
