"""What became of each target once its stages have settled: published, failed or skipped."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from modelbuild.api.errors import BuildError, CheckError, UsageError, storage_error
from modelbuild.api.execution import Outcome
from modelbuild.api.notes import Notes
from modelbuild.api.sizes import size_text
from modelbuild.base.stamps import BUILD_FILE, OUTPUT_FOLDER, Stamp
from modelbuild.load.labels import Label, name_fault
from modelbuild.load.references import outputs_in_use
from modelbuild.load.selection import EVERY_TARGET
from modelbuild.load.workspace import Workspace
from modelbuild.plan.base_plan import REPORT_ENDING, BasePlan, CollectNode
from modelbuild.plan.graph import StageNode
from modelbuild.plan.planner import PlannedTarget
from modelbuild.run.output_folder import OutputFolder
from modelbuild.run.publisher import Publisher
from modelbuild.run.report import NOT_BUILT, Report, error_for, gather, json_bytes, said, with_real_paths
from modelbuild.run.results import Results
from modelbuild.store.blobs import tree_size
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
    #: Within `build-out/`, its artifacts and then its report.
    paths: list[str] = field(default_factory=list)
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
        outputs = [f"{OUTPUT_FOLDER}/{path}" for path in self.paths[:-1]]
        details = _details(outputs, self.size or 0, self.report) if outputs and self.report else []
        data = {"outputs": outputs, "size": self.size, **said(verdict, notes)}
        label = str(self.planned.label)
        return TargetSummary(label, self.status, details, notes.warnings, data, self.stages, self.error)


def _details(outputs: Sequence[str], size: int, report: Report) -> list[str]:
    verdict, notes = report.verdict, report.notes
    status = "check " * (verdict.status != "unchecked") + verdict.status
    return [
        f"{outputs[0]} ({size_text(size)})",
        *outputs[1:],
        *([f"{status}: {verdict.summary}" if verdict.summary else status] if report.backend else []),
        *(f"repaired {repair.name}: {repair.message}" for repair in notes.repairs),
        *(line for remark in notes.remarks for line in remark.splitlines()),
    ]


class Finisher:
    def __init__(
        self,
        workspace: Workspace,
        results: Results,
        folder: OutputFolder,
        publisher: Publisher,
        *,
        strict: bool,
    ) -> None:
        self._workspace = workspace
        self._results = results
        self._folder = folder
        self._publisher = publisher
        self._strict = strict
        self._outcomes: dict[Label, TargetOutcome] = {}
        #: Those that failed, and those that need one that did.
        self._blocked: set[Label] = set()

    def finish(self, targets: Sequence[PlannedTarget]) -> list[TargetOutcome]:
        if not self._workspace.output.is_dir() and not any(planned.plan for planned in targets):
            return [self._judge(planned) for planned in targets]
        self._folder.inputs = {seen for planned in targets for seen in planned.stamps.values() if seen}
        with self._folder.opened():
            self._withdraw_leftovers(
                {each.label.package for each in targets if each.label.name == EVERY_TARGET}
            )
            outcomes = [self._judge(planned) for planned in targets]
            for outcome in outcomes:
                if outcome.succeeded:
                    outcome.output_stamps = self._publisher.stamps(outcome.planned.label)
                elif not name_fault(outcome.planned.label.name):
                    self._folder.withdraw(outcome.planned.label)
        return outcomes

    def _withdraw_leftovers(self, broken: Collection[str]) -> None:
        """Remove the outputs of targets that are gone. Packages that were not read keep theirs."""
        gone = []
        for package, names in self._folder.packages().items():
            declared: Collection[str] | None = self._workspace.outlines.get(package)
            if declared is None and (
                package in broken or not (self._workspace.root / package / BUILD_FILE).exists()
            ):
                declared = ()
            if declared is not None:
                gone += [Label(package, name) for name in names if name not in declared]
        # With its target gone, an output that a BUILD.yaml still names has become the user's file.
        in_use = outputs_in_use(self._workspace.root) if gone else set()
        for label in gone:
            self._folder.withdraw(label, keep=() if label.package in broken else in_use)

    def _judge(self, planned: PlannedTarget) -> TargetOutcome:
        outcome = self._outcomes[planned.label] = TargetOutcome(planned)
        is_blocked = not self._blocked.isdisjoint(planned.dependencies)
        if planned.error:
            outcome.fail(planned.error, UsageError.exit_code)
        elif planned.plan and not is_blocked:
            # A source that was only skipped may have been skipped for this target's own failure.
            may_publish = all(self._outcomes[label].succeeded for label in planned.dependencies)
            self._judge_stages(planned.plan, outcome, may_publish=may_publish)
        if outcome.error or is_blocked:
            self._blocked.add(planned.label)
        return outcome

    def _judge_stages(self, plan: BasePlan, outcome: TargetOutcome, *, may_publish: bool) -> None:
        settled = {node: self._results.by_node[node] for node in plan.nodes if node in self._results.by_node}
        outcome.stages = [
            (node.stage.name, result.key, result.status, round(result.seconds, 3))
            for node, result in settled.items()
            if not isinstance(node, CollectNode)
        ]
        report = outcome.report = gather(plan, self._results)
        logs = {node: self._write_log(plan, node, result.outcome) for node, result in settled.items()}
        try:
            for node, result in settled.items():
                if result.outcome.error:
                    error = error_for(result.outcome.error, node, self._workspace.shown)
                    error.log = logs[node]
                    raise error
            if may_publish and len(settled) == len(plan.nodes):
                self._publish(plan, report, outcome)
                outcome.status = "built" if any(r.status == "ran" for r in settled.values()) else "cached"
        except (BuildError, OSError) as raised:
            error = raised if isinstance(raised, BuildError) else storage_error(raised)
            outcome.fail(error.at(plan.target.place_of(error.key)))
            if isinstance(error, CheckError):
                failed = dataclasses.replace(report.verdict, status="failed")
                outcome.report = dataclasses.replace(report, verdict=failed)
                self._folder.write_log(plan.target.label, "report.json", json_bytes(outcome.report.to_json()))

    def _write_log(self, plan: BasePlan, node: StageNode, outcome: Outcome) -> str | None:
        text = outcome.log + (f"{outcome.error.message}\n" if outcome.error else "")
        if not text or isinstance(node, CollectNode):
            return None
        content = with_real_paths(text, node, self._workspace.shown).encode(errors="replace")
        path = self._folder.write_log(plan.target.label, f"{node.stage.name}.log", content)
        return self._workspace.shown(path) if path else None

    def _publish(self, plan: BasePlan, report: Report, outcome: TargetOutcome) -> None:
        verdict = report.verdict
        if self._strict and verdict.status == "unchecked":
            message = f"unchecked, which --strict does not allow: {verdict.reason}"
            raise CheckError(
                message, hint="to accept that, set `check: false`", code="unchecked", key="check"
            )
        if verdict.status == "failed":
            raise CheckError(f"the check failed: {verdict.summary or verdict.reason}", key="check")
        label, artifacts = plan.target.label, plan.artifact_trees(self._results.content)
        written = report.to_json(artifacts)
        self._publisher.publish(label, artifacts, json_bytes(written))
        outcome.written = written
        outcome.paths = [label.stem + ending for ending in (*artifacts, REPORT_ENDING)]
        outcome.size = tree_size(next(iter(artifacts.values())))
