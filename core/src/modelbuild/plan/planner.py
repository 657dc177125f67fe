"""Plans targets after the targets whose outputs they take, and keeps each one's mistake to itself."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.api.planning import Output, Plan
from modelbuild.base.stamps import BUILD_FILE, Stamp
from modelbuild.load.document import YamlValue
from modelbuild.load.labels import Label
from modelbuild.load.workspace import Workspace
from modelbuild.plan.base_plan import REPORT_ENDING, BasePlan, PlanContext
from modelbuild.plan.claims import Claims
from modelbuild.plan.graph import Graph, StageNode, StageOutput
from modelbuild.plan.rule_plan import RuleTargetPlan
from modelbuild.plan.target_plan import TargetPlan
from modelbuild.plugins.registry import Registry
from modelbuild.tracker import Tracker

Extend = Callable[[Plan], Output | None]


@dataclass
class PlannedTarget:
    """A target with its plan, or with its mistake. With neither, a target that it needs has a mistake."""

    label: Label
    plan: BasePlan | None = None
    error: BuildError | None = None
    dependencies: list[Label] = field(default_factory=list)
    #: Of the files that it reads or looked for.
    stamps: dict[str, Stamp] = field(default_factory=dict)
    #: The definitions that its plan rests on, by label. None stands for a target that must not exist.
    definitions: dict[Label, str | None] = field(default_factory=dict)


class _NotPlanned(BaseException):
    """Stops a plan that needs this target's. No plugin's `except Exception` may catch it."""

    def __init__(self, label: Label) -> None:
        self.label = label


class Planner:
    def __init__(self, workspace: Workspace, registry: Registry, tracker: Tracker, claims: Claims) -> None:
        self._workspace = workspace
        self._registry = registry
        self._tracker = tracker
        self._context = PlanContext(workspace, registry, Graph(tracker), self._plan_of)
        self._claims = claims
        #: Dependencies come before the targets that need them.
        self.targets: dict[Label, PlannedTarget] = {}
        #: Each waits for the one after it. This stands in for recursion, since chains may be long.
        self._waiting: dict[Label, None] = {}

    def plan(
        self, labels: Mapping[Label, BuildError | None], extend: Extend | None = None
    ) -> list[PlannedTarget]:
        for label, error in labels.items():
            if error:
                self.targets[label] = PlannedTarget(label, error=error)
            elif label not in self.targets:
                self._waiting[label] = None
                while self._waiting:
                    self._plan_target(next(reversed(self._waiting)))
        for planned in (self.targets[label] for label in labels):
            if extend and isinstance(plan := planned.plan, TargetPlan):
                with self._keeping_mistakes(planned, plan):
                    extra = extend(plan)
                    plan.check_requirements()
                    plan.extra = extra if isinstance(extra, StageOutput) else None
        for planned in self.targets.values():
            for node in planned.plan.nodes if planned.plan else ():
                node.labels.append(str(planned.label))
        return list(self.targets.values())

    @property
    def nodes(self) -> list[StageNode]:
        """Each after its dependencies."""
        return list({node: None for p in self.targets.values() if p.plan for node in p.plan.nodes})

    def _plan_target(self, label: Label) -> None:
        """Plan it or, if it needs a target that has no plan yet, have that one go first."""
        target = self._workspace.target(label)
        plan = (RuleTargetPlan if target.rule else TargetPlan)(target, self._context)
        planned = PlannedTarget(label, plan)
        try:
            with self._keeping_mistakes(planned, plan):
                plan.make()
                self._claim_outputs(plan)
        except _NotPlanned as needed:
            if needed.label not in self.targets:
                self._waiting[needed.label] = None
                return
            planned.plan, planned.dependencies = None, [needed.label]
        planned.dependencies[:0] = plan.dependencies
        planned.definitions = {label: self._workspace.definition(label), **plan.references.looked_up}
        planned.stamps.update(plan.stamps)
        for node in plan.nodes:
            for snapshot in node.snapshots:
                planned.stamps.update(snapshot.stamps)
        self.targets[label] = planned
        del self._waiting[label]

    def _plan_of(self, label: Label, written: YamlValue) -> BasePlan:
        if label in self._waiting:
            waiting = list(self._waiting)
            cycle = " -> ".join(map(str, [*waiting[waiting.index(label) :], label]))
            raise written.error(f"cycle: {cycle}", "have one of them take a file instead", "cycle")
        plan = self.targets[label].plan if label in self.targets else None
        if plan is None:
            raise _NotPlanned(label)
        return plan

    @contextlib.contextmanager
    def _keeping_mistakes(self, planned: PlannedTarget, plan: BasePlan) -> Iterator[None]:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Plugins run here, and may print.
                yield
        except BuildError as error:
            planned.error = error
        except OSError as error:
            planned.error = UsageError(f"cannot read {error.filename}: {error.strerror}", code="unreadable")
        except Exception as error:
            planned.error = self._registry.blame(error)
        if planned.error:
            planned.plan = None
            planned.error.at(plan.target.place_of(planned.error.key))
            planned.error.message = planned.error.message.replace(f"{self._workspace.root}/", "")
            if planned.error.hint:
                planned.error.hint = planned.error.hint.replace(f"{self._workspace.root}/", "")

    def _claim_outputs(self, plan: BasePlan) -> None:
        label = plan.target.label
        folder = plan.target.folder
        for part in label.name.split("/")[:-1]:
            folder /= part
            if self._tracker.exists(folder / BUILD_FILE):
                message = (
                    f"its output would lie in build-out/{self._workspace.shown(folder)}/, another package's"
                )
                raise UsageError(message, hint="rename the target, or move it there", code="output_conflict")
        for ending in (*plan.endings, REPORT_ENDING):
            if (path := f"{self._workspace.output}/{label.stem}{ending}") in plan.stamps:
                raise output_is_input(self._workspace.shown(path))
            self._claims.add(label, label.stem + ending)


def output_is_input(path: str) -> UsageError:
    return UsageError(
        f"the output {path} is also an input, and would be overwritten",
        hint="move the input out of build-out/, or rename the target",
        code="output_conflict",
    )
