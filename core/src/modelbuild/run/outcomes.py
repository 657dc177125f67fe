"""What became of each target once its stages have settled: published, failed or skipped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from modelbuild.api.errors import BuildError, CheckError, UsageError, storage_error
from modelbuild.api.execution import Tree
from modelbuild.base.stamps import Stamp
from modelbuild.load.labels import Label
from modelbuild.load.selection import EVERY_TARGET
from modelbuild.load.workspace import Workspace
from modelbuild.plan.graph import Node
from modelbuild.plan.planner import Planned
from modelbuild.plan.sources import ARTIFACT_PREFIX
from modelbuild.plan.target_plan import TargetPlan
from modelbuild.run import notes
from modelbuild.run.publisher import Publisher, locked
from modelbuild.run.rebuilder import Rebuilder
from modelbuild.store.blobs import subtree, tree_size


@dataclass
class TargetOutcome:
    planned: Planned
    status: str = "skipped"
    error: BuildError | None = None
    exit_code: int = 0
    report: dict[str, Any] = field(default_factory=dict)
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

    def entry(self) -> dict[str, Any]:
        check = self.report.get("check", notes.NOT_BUILT)
        unchecked = [f"unchecked: {check.get('reason')}"] * (
            self.succeeded and check["status"] == "unchecked"
        )
        return {
            "label": str(self.planned.label),
            "status": self.status,
            "outputs": self.outputs,
            "size": self.size,
            "check": check,
            "repairs": self.report.get("repairs", []),
            "warnings": [*self.report.get("warnings", ()), *unchecked],
            "remarks": self.report.get("remarks", []),
            "error": self.error.to_json() if self.error else None,
            "stages": self.stages,
        }


class Concluder:
    def __init__(self, workspace: Workspace, rebuilder: Rebuilder, *, strict: bool) -> None:
        self._workspace = workspace
        self._rebuilder = rebuilder
        self._strict = strict
        self._publisher = Publisher(workspace.output, rebuilder.tracker, rebuilder.supply)
        self._outcomes: dict[Label, TargetOutcome] = {}
        self._blocked: set[Label] = set()

    def conclude(self, targets: Sequence[Planned]) -> list[TargetOutcome]:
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

    def _judge(self, planned: Planned) -> TargetOutcome:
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
        outcome.report = notes.gather(plan, done, self._rebuilder.manifest_of, self._workspace.shown)
        logs = {
            node: self._write_log(plan, node) for node, d in done.items() if d.outcome.log or d.outcome.error
        }
        failures = [(node, d.outcome.error) for node, d in done.items() if d.outcome.error]
        try:
            if failures:
                node, stage_error = failures[0]
                error = notes.error_for(stage_error, node, self._workspace.shown)
                error.log = logs[node]
                raise error
            if may_publish and len(done) == len(plan.nodes):
                self._publish(plan, outcome)
                outcome.status = "built" if any(d.status == "ran" for d in done.values()) else "cached"
        except (BuildError, OSError) as raised:
            error = raised if isinstance(raised, BuildError) else storage_error(raised)
            outcome.fail(error.at(plan.target.place_of(error.key)))
            if isinstance(error, CheckError):
                outcome.report["check"] = {**outcome.report["check"], "status": "failed"}
                self._publisher.write_log(plan.target.label, "report.json", outcome.report)

    def _write_log(self, plan: TargetPlan, node: Node) -> str | None:
        outcome = self._rebuilder.by_node[node].outcome
        text = outcome.log + (f"{outcome.error.message}\n" if outcome.error else "")
        text = notes.with_real_paths(text, node, self._workspace.shown)
        path = self._publisher.write_log(plan.target.label, f"{node.stage.name}.log", text)
        return self._workspace.shown(path) if path else None

    def _publish(self, plan: TargetPlan, outcome: TargetOutcome) -> None:
        check = outcome.report["check"]
        if self._strict and check["status"] == "unchecked":
            message = f"unchecked, which --strict does not allow: {check.get('reason')}"
            raise CheckError(
                message, hint="to accept that, set `check: false`", code="unchecked", key="check"
            )
        if check["status"] == "failed":
            raise CheckError(f"the check failed: {check.get('summary') or check.get('reason')}", key="check")
        artifacts = self._artifacts(plan)
        label = plan.target.label
        outcome.report = self._publisher.publish(label, artifacts, outcome.report)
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
