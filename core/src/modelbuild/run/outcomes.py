"""What became of each target once its stages have settled: published, failed or skipped."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from modelbuild.api.errors import BuildError, CheckError, UsageError, storage_error
from modelbuild.api.execution import Tree
from modelbuild.api.notes import Notes, Verdict
from modelbuild.api.sizes import size_text
from modelbuild.base.stamps import Stamp
from modelbuild.load.labels import Label
from modelbuild.load.selection import EVERY_TARGET
from modelbuild.load.workspace import Workspace
from modelbuild.plan.graph import StageNode
from modelbuild.plan.planner import PlannedTarget
from modelbuild.plan.sources import ARTIFACT_PREFIX
from modelbuild.plan.target_plan import TargetPlan
from modelbuild.run.publisher import Publisher, locked
from modelbuild.run.rebuilder import Rebuilder
from modelbuild.run.report import NOT_BUILT, Report, error_for, gather, said, with_real_paths
from modelbuild.store.blobs import subtree, tree_size
from modelbuild.summary import TargetSummary


@dataclass
class TargetOutcome:
    planned: PlannedTarget
    status: str = "skipped"
    error: BuildError | None = None
    exit_code: int = 0
    report: Report | None = None
    #: The report as it was written, with its artifacts.
    written: dict[str, Any] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    size: int | None = None
    #: Its name, key, status and seconds, for each stage that settled.
    stages: list[tuple[str, str, str, float]] = field(default_factory=list)
    #: None unless the target succeeded and its published files are as they should be.
    output_stamps: dict[str, Stamp] | None = None

    @property
    def succeeded(self) -> bool:
        return self.status in ("built", "cached")

    def fail(self, error: BuildError, exit_code: int | None = None) -> None:
        self.status, self.error, self.exit_code = "failed", error, exit_code or error.exit_code

    @functools.cached_property
    def summary(self) -> TargetSummary:
        """Ask once the outcome is final."""
        verdict, notes = (self.report.verdict, self.report.notes) if self.report else (NOT_BUILT, Notes())
        if self.succeeded and verdict.status == "unchecked":
            notes = dataclasses.replace(notes, warnings=[*notes.warnings, f"unchecked: {verdict.reason}"])
        details = _details(self.outputs, self.size or 0, verdict, notes) if self.outputs else []
        data = {"outputs": self.outputs, "size": self.size, **said(verdict, notes)}
        label = str(self.planned.label)
        return TargetSummary(label, self.status, details, notes.warnings, data, self.stages, self.error)


def _details(outputs: Sequence[str], size: int, verdict: Verdict, notes: Notes) -> list[str]:
    status = "check " * (verdict.status != "unchecked") + verdict.status
    return [
        f"{outputs[0]} ({size_text(size)})",
        *outputs[1:],
        f"{status}: {verdict.summary}" if verdict.summary else status,
        *(f"repaired {repair.name}: {repair.message}" for repair in notes.repairs),
        *(line for remark in notes.remarks for line in remark.splitlines()),
    ]


class Finisher:
    def __init__(self, workspace: Workspace, rebuilder: Rebuilder, *, strict: bool) -> None:
        self._workspace = workspace
        self._rebuilder = rebuilder
        self._strict = strict
        self._publisher = Publisher(workspace.output, rebuilder.tracker, rebuilder.fetcher)
        self._outcomes: dict[Label, TargetOutcome] = {}
        self._blocked: set[Label] = set()

    def finish(self, targets: Sequence[PlannedTarget]) -> list[TargetOutcome]:
        if not self._workspace.output.exists() and not any(planned.plan for planned in targets):
            return [self._judge(planned) for planned in targets]
        with locked(self._workspace.output):
            outcomes = [self._judge(planned) for planned in targets]
            for outcome in outcomes:
                label = outcome.planned.label
                if outcome.succeeded:
                    outcome.output_stamps = self._publisher.stamps(label)
                elif label.name == EVERY_TARGET and outcome.error and not outcome.planned.plan:
                    self._publisher.withdraw_package(label.package)
                elif label in self._blocked:
                    self._publisher.withdraw(label, outcome.planned.suffixes)
        return outcomes

    def _judge(self, planned: PlannedTarget) -> TargetOutcome:
        outcome = self._outcomes[planned.label] = TargetOutcome(planned)
        below = self._outcomes[planned.dependency.label] if planned.dependency else None
        if planned.error:
            outcome.fail(planned.error, UsageError.exit_code)
        elif planned.plan and not (below and below.planned.label in self._blocked):
            # A source that was only skipped may have been skipped for this target's own failure.
            self._judge_stages(planned.plan, outcome, may_publish=below is None or below.succeeded)
        if outcome.error or (below and below.planned.label in self._blocked):
            self._blocked.add(planned.label)
        return outcome

    def _judge_stages(self, plan: TargetPlan, outcome: TargetOutcome, *, may_publish: bool) -> None:
        settled = self._rebuilder.by_node
        done = {node: settled[node] for node in plan.nodes if node in settled}
        outcome.stages = [(node.stage.name, d.key, d.status, round(d.seconds, 3)) for node, d in done.items()]
        report = outcome.report = gather(plan, self._rebuilder, self._workspace.shown)
        logs = {
            node: self._write_log(plan, node) for node, d in done.items() if d.outcome.log or d.outcome.error
        }
        failures = [(node, d.outcome.error) for node, d in done.items() if d.outcome.error]
        try:
            if failures:
                node, stage_error = failures[0]
                error = error_for(stage_error, node, self._workspace.shown)
                error.log = logs[node]
                raise error
            if may_publish and len(done) == len(plan.nodes):
                self._publish(plan, report, outcome)
                outcome.status = "built" if any(d.status == "ran" for d in done.values()) else "cached"
        except (BuildError, OSError) as raised:
            error = raised if isinstance(raised, BuildError) else storage_error(raised)
            outcome.fail(error.at(plan.target.place_of(error.key)))
            if isinstance(error, CheckError):
                failed = dataclasses.replace(report.verdict, status="failed")
                outcome.report = dataclasses.replace(report, verdict=failed)
                self._publisher.write_log(plan.target.label, "report.json", outcome.report.to_json())

    def _write_log(self, plan: TargetPlan, node: StageNode) -> str | None:
        outcome = self._rebuilder.by_node[node].outcome
        text = outcome.log + (f"{outcome.error.message}\n" if outcome.error else "")
        text = with_real_paths(text, node, self._workspace.shown)
        path = self._publisher.write_log(plan.target.label, f"{node.stage.name}.log", text)
        return self._workspace.shown(path) if path else None

    def _publish(self, plan: TargetPlan, report: Report, outcome: TargetOutcome) -> None:
        verdict = report.verdict
        if self._strict and verdict.status == "unchecked":
            message = f"unchecked, which --strict does not allow: {verdict.reason}"
            raise CheckError(
                message, hint="to accept that, set `check: false`", code="unchecked", key="check"
            )
        if verdict.status == "failed":
            raise CheckError(f"the check failed: {verdict.summary or verdict.reason}", key="check")
        artifacts = self._artifacts(plan)
        label = plan.target.label
        outcome.written = self._publisher.publish(label, artifacts, report.to_json())
        outcome.outputs = [self._workspace.shown(self._publisher.path(label, suffix)) for suffix in artifacts]
        outcome.size = tree_size(next(iter(artifacts.values())))

    def _artifacts(self, plan: TargetPlan) -> dict[str, Tree]:
        """By suffix, in the order that the stages promised them."""
        artifacts: dict[str, Tree] = {}
        for edge in plan.published:
            tree = self._rebuilder.output(edge)
            for name in dict.fromkeys((*edge.stage.writes, *(path.partition("/")[0] for path in tree))):
                if name.startswith(ARTIFACT_PREFIX) and (part := subtree(tree, name)):
                    artifacts[name.removeprefix(ARTIFACT_PREFIX)] = part
        if not artifacts:
            raise BuildError(
                f"{plan.published[0].stage.name} wrote no artifact",
                hint=f"backend `{plan.backend.name}` must end by writing `{ARTIFACT_PREFIX}<suffix>`",
                code="plugin_fault",
            )
        return artifacts
