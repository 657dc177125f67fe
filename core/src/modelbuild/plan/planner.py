"""Plans targets after the targets that they take as sources, and keeps each one's mistake to itself."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.api.planning import Output, Plan
from modelbuild.base.stamps import BUILD_FILE, Stamp
from modelbuild.load.labels import Label
from modelbuild.load.packages import Target
from modelbuild.load.workspace import Workspace
from modelbuild.plan.claims import Claims
from modelbuild.plan.graph import Graph, StageNode, StageOutput
from modelbuild.plan.sources import ARTIFACT_PREFIX
from modelbuild.plan.target_plan import TargetPlan
from modelbuild.plugins.registry import Registry
from modelbuild.tracker import Tracker

REPORT_SUFFIX = "report.json"

Extend = Callable[[Plan], Output | None]


@dataclass
class PlannedTarget:
    """A target with its plan, or with the mistake that it has."""

    label: Label
    plan: TargetPlan | None = None
    error: BuildError | None = None
    dependency: PlannedTarget | None = None
    stamps: dict[str, Stamp] = field(default_factory=dict)
    #: Of the artifacts that its stages promise.
    suffixes: tuple[str, ...] = ()


class Planner:
    def __init__(self, workspace: Workspace, registry: Registry, tracker: Tracker) -> None:
        self._workspace = workspace
        self._registry = registry
        self._tracker = tracker
        self._graph = Graph(tracker)
        self._claims = Claims()
        #: Dependencies come before the targets that need them.
        self.targets: dict[Label, PlannedTarget] = {}

    def plan(
        self, labels: dict[Label, BuildError | None], extend: Extend | None = None
    ) -> list[PlannedTarget]:
        for label, error in labels.items():
            if error:
                self.targets[label] = PlannedTarget(label, error=error)
            elif label not in self.targets:
                self._plan_chain(self._workspace.target(label))
        for label in labels if extend else ():
            self._attempt(self.targets[label], lambda plan: _extend(plan, extend))
        for planned in self.targets.values():
            for node in planned.plan.nodes if planned.plan else ():
                node.labels.append(str(planned.label))
        return list(self.targets.values())

    @property
    def nodes(self) -> list[StageNode]:
        """Each after its dependencies."""
        return list({node: None for p in self.targets.values() if p.plan for node in p.plan.nodes})

    def _plan_chain(self, first: Target) -> None:
        """A target has one source, so its dependencies form a chain. It is followed in a loop."""
        chain = {first.label: first}
        last, below, error = first, None, None
        try:
            while (label := last.dependency) and not (below := self.targets.get(label)):
                if label in chain:
                    cycle = " -> ".join(map(str, [*list(chain)[list(chain).index(label) :], label]))
                    raise last.source_path.error(
                        f"cycle: {cycle}", "give one of them a file as its source", "cycle"
                    )
                last = chain[label] = self._find(label, last)
        except BuildError as found:
            error = found
        for target in reversed(chain.values()):
            planned = self.targets[target.label] = PlannedTarget(target.label, error=error, dependency=below)
            if not error and (below is None or below.plan):
                planned.plan = TargetPlan(
                    target, below.plan if below else None, self._graph, self._registry, self._workspace.root
                )
                self._attempt(planned, TargetPlan.make)
                self._attempt(planned, self._claim_outputs)
            below, error = planned, None

    def _find(self, label: Label, user: Target) -> Target:
        try:
            return self._workspace.target(label)
        except BuildError as error:
            if error.location:
                raise
            raise user.source_path.error(error.message, error.hint, error.code) from None

    def _attempt(self, planned: PlannedTarget, step: Callable[[TargetPlan], None]) -> None:
        plan = planned.plan
        if plan is None:
            return
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Plugins run here, and may print.
                step(plan)
        except BuildError as error:
            planned.error = error
        except OSError as error:
            planned.error = UsageError(f"cannot read {error.filename}: {error.strerror}", code="unreadable")
        except Exception as error:
            planned.error = self._registry.blame(error)
        planned.stamps.update(plan.stamps)
        if planned.error:
            planned.plan = None
            planned.error.at(plan.target.place_of(planned.error.key))
            planned.error.message = planned.error.message.replace(f"{self._workspace.root}/", "")
            if planned.error.hint:
                planned.error.hint = planned.error.hint.replace(f"{self._workspace.root}/", "")

    def _claim_outputs(self, plan: TargetPlan) -> None:
        label = plan.target.label
        folder = plan.target.folder
        for part in label.name.split("/")[:-1]:
            folder /= part
            if self._tracker.exists(folder / BUILD_FILE):
                message = (
                    f"its output would lie in build-out/{self._workspace.shown(folder)}/, another package's"
                )
                raise UsageError(message, hint="rename the target, or move it there", code="output_conflict")
        promised = [name for output in plan.published for name in output.stage.writes]
        suffixes = [
            name.removeprefix(ARTIFACT_PREFIX) for name in promised if name.startswith(ARTIFACT_PREFIX)
        ]
        self.targets[label].suffixes = tuple(suffixes)
        for suffix in (*suffixes, REPORT_SUFFIX):
            self._claims.add(label, f"{label.stem}.{suffix}")


def _extend(plan: TargetPlan, extend: Extend | None) -> None:
    extra = extend(plan) if extend else None
    plan.extra = extra if isinstance(extra, StageOutput) else None
