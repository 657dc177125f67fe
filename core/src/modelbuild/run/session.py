"""A build from end to end: select, plan, schedule, publish. This is the API's `Session`."""

from __future__ import annotations

import contextlib
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from modelbuild import summary
from modelbuild.api.commands import BuildResult, StageRun, TargetResult
from modelbuild.api.errors import BuildError
from modelbuild.api.execution import MissingBlob
from modelbuild.api.options import File
from modelbuild.api.stages import Stage
from modelbuild.base import terminal
from modelbuild.engine import Engine
from modelbuild.load.labels import Label
from modelbuild.load.paths import shown
from modelbuild.load.selection import select
from modelbuild.plan import routes, sources
from modelbuild.plan.base_plan import CollectNode
from modelbuild.plan.claims import Claims, Taken
from modelbuild.plan.graph import Graph, StageNode, StageOutput
from modelbuild.plan.planner import Extend, Planner
from modelbuild.plan.requirements import check_requirements
from modelbuild.run.flags import Flags
from modelbuild.run.history import History
from modelbuild.run.jobs import JobMaker
from modelbuild.run.manifest import Manifests
from modelbuild.run.outcomes import Finisher, TargetOutcome
from modelbuild.run.output_folder import OutputFolder, check_usable
from modelbuild.run.profile import write_profile
from modelbuild.run.progress import Progress
from modelbuild.run.publisher import Publisher
from modelbuild.run.rebuilder import Rebuilder
from modelbuild.run.report import error_for
from modelbuild.run.results import StageResult
from modelbuild.run.scheduler import Scheduler, Task
from modelbuild.run.services import Services
from modelbuild.store import maintenance
from modelbuild.store.blobs import write_tree
from modelbuild.tracker import ChangedWhileRead
from modelbuild.workers.executor import ProcessExecutor

T = TypeVar("T")

_ATTEMPTS = 5


class BuildSession:
    def __init__(self, engine: Engine, arguments: Mapping[str, Any]) -> None:
        self.engine = engine
        self.flags = Flags.among(arguments)
        self.warnings: list[str] = []
        #: The stages of the last build, with what became of them.
        self.settled: dict[StageNode, StageResult] = {}
        self.services = Services(engine, self.flags, arguments, self.warn)
        self._began = time.monotonic()
        self._size_limit = maintenance.size_limit()
        self._by_key: dict[str, StageResult] = {}
        self._verify_hits = False
        self._scheduler: Scheduler[StageNode] | None = None
        for message in engine.warnings:
            self.warn(message)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            terminal.warn(message)

    def select(self, patterns: Sequence[str], *, manual: bool = False) -> dict[Label, BuildError | None]:
        selection = select(self.engine.workspace, patterns, self.flags.tags, manual=manual)
        for message in selection.warnings:
            self.warn(message)
        self.engine.tracker.record.warnings = selection.warnings
        return selection.labels

    def planner(self, taken: Taken | None = None) -> Planner:
        return Planner(self.engine.workspace, self.engine.registry, self.engine.tracker, Claims(taken or {}))

    def rebuilder(self) -> Rebuilder:
        engine = self.engine
        manifests = Manifests(engine.tracker, engine.code, engine.registry)
        return Rebuilder(
            engine.tracker,
            engine.store,
            self.services.caches,
            manifests,
            engine.reads,
            JobMaker(engine.registry, engine.code, manifests, self.flags),
            self.warn,
            self.services.executor,
            dump_ir=self.flags.dump_ir is not None,
            verify_hits=self._verify_hits,
            by_key=self._by_key,
        )

    def build(
        self, patterns: Sequence[str], extend: Extend | None = None, *, quiet: bool = False
    ) -> BuildResult:
        outcomes, result = self.build_labels(self.select(patterns), extend)
        targets = [outcome.summary for outcome in outcomes]
        if quiet:
            summary.show_problems(targets)
        else:
            summary.show_targets(targets, only_changes=True)
        return result

    def build_labels(
        self,
        labels: Mapping[Label, BuildError | None],
        extend: Extend | None = None,
        *,
        taken: Taken | None = None,
    ) -> tuple[list[TargetOutcome], BuildResult]:
        flags, reporters = self.flags, self.services.reporters
        check_usable(self.engine.workspace.output)
        outcomes, result = self._with_restarts(lambda: self._attempt_build(labels, extend, taken or {}))
        self._notify("modelbuild_build_finished", result=result)
        for report in reporters:
            report(result)
        if flags.profile:
            write_profile(flags.profile, self.settled, self._began)
        measures = any(node.always_run for node in self.settled)
        if measures or reporters or flags.dump_ir or flags.profile or self.engine.registry.has_listeners:
            self.engine.tracker.record.reusable = False
        return outcomes, result

    def run(self, stage: Stage, /, **inputs: File) -> Path:
        return self._run_alone(lambda graph: [graph.add(stage, inputs)])

    def inspect(self, path: Path) -> Path:
        registry = self.engine.registry
        route = routes.to_inspector(registry, sources.recognise_argument(registry, path))
        format = route.reading.kind
        assert route.reading.importer
        importer = route.reading.importer(format=format)
        converters, needs = routes.pass_needs_back([converter() for converter in route.converters], {})
        source = sources.needed_part(route.reading.importer, path)
        inspector = registry.inspectors.require(route.formats[-1])

        def nodes(graph: Graph) -> list[StageNode]:
            first = importer.with_needs(needs, path) if needs else importer
            chain = [graph.add(first, {"model": source})]
            for stage in (*converters, inspector()):
                chain.append(graph.add(stage, {"model": StageOutput(chain[-1])}))
            return chain

        try:
            folder = self._run_alone(nodes)
        except BuildError as error:
            if not (outline := importer.outline(format, error)):
                raise
            folder = self.run(outline, model=source)
            self.warn(f"only an outline is shown: {error.message}")
        inspection = folder / "inspection.json"
        inspection.write_text(json.dumps({"format": format, **json.loads(inspection.read_text())}))
        return folder

    def close(self) -> None:
        self.services.close()
        if self._scheduler:
            self._scheduler.abandon()
        # This command's own scratch folder must not count as a running build's.
        self.engine.store.scratch.close()
        maintenance.keep_to_limit(self.engine.store, self._size_limit)

    def _with_restarts(self, attempt: Callable[[], T]) -> T:
        """Start again if a source changes or cached content goes missing. Finished work is kept."""
        losses, changes = 0, Counter[str]()
        while True:
            try:
                return attempt()
            except MissingBlob:
                self._verify_hits = True
                if (losses := losses + 1) == _ATTEMPTS:
                    message = "files keep vanishing from the cache"
                    raise BuildError(message, hint="run `build cache verify`") from None
            except ChangedWhileRead as changed:
                changes[changed.path] += 1
                if changes[changed.path] == _ATTEMPTS:
                    self.engine.tracker.always_changing.add(changed.path)
                elif changes[changed.path] > _ATTEMPTS:  # A plugin's file, which no one target owns.
                    message = f"{shown(changed.path, self.engine.root)} keeps changing"
                    raise BuildError(message, hint="run the command again", code="source_changing") from None

    def _attempt_build(
        self,
        labels: Mapping[Label, BuildError | None],
        extend: Extend | None,
        taken: Taken,
    ) -> tuple[list[TargetOutcome], BuildResult]:
        workspace = self.engine.workspace
        planner, rebuilder = self.planner(taken), self.rebuilder()
        targets, results = planner.plan(labels, extend), rebuilder.results
        plans = {planned.plan.label: planned.plan for planned in targets if planned.plan}
        history = History(self.engine.store.database, workspace)
        progress = Progress(len(planner.nodes), plans, history, verbose=self.flags.verbose)
        self._schedule(planner.nodes, rebuilder, progress, {str(p.label) for p in targets if p.error})
        self.settled = results.by_node
        for plan in plans.values():
            history.remember(plan, results)
        self._write_dumps(rebuilder)
        folder = OutputFolder(workspace.output, self.engine.tracker, self.warn)
        publisher = Publisher(folder, rebuilder.fetcher, Claims(taken))
        outcomes = Finisher(workspace, results, folder, publisher, strict=self.flags.strict).finish(targets)
        return outcomes, self._build_result(outcomes, rebuilder)

    def _build_result(self, outcomes: Sequence[TargetOutcome], rebuilder: Rebuilder) -> BuildResult:
        codes = {outcome.exit_code for outcome in outcomes}
        return BuildResult(
            next((code for code in (2, 1, 3) if code in codes), 0),
            [self._target_result(outcome, rebuilder) for outcome in outcomes],
            [
                self._stage_run(n, result)
                for n, result in self.settled.items()
                if not isinstance(n, CollectNode)
            ],
            next((outcome.error for outcome in outcomes if outcome.error), None),
        )

    def _schedule(
        self, nodes: Sequence[StageNode], rebuilder: Rebuilder, progress: Progress, failed: set[str]
    ) -> None:
        """`failed` holds the labels that have failed so far, and grows."""
        listening, services = self.engine.registry.has_listeners, self.services
        prepared: set[StageNode] = set()

        def examine(node: StageNode) -> bool | Task:
            outcome = rebuilder.examine(node)
            if outcome is False:
                failed.update(node.labels)
            if listening and not isinstance(outcome, Task) and not isinstance(node, CollectNode):
                self._notify(
                    "modelbuild_stage_finished", run=self._stage_run(node, rebuilder.results.by_node[node])
                )
            return outcome

        def may_start(task: Task, waiting: list[StageNode]) -> bool:
            if task.is_light:
                return True
            wanted = any(not node.labels or not failed.issuperset(node.labels) for node in waiting)
            if not wanted or (failed and not self.flags.keep_going):
                return False
            if isinstance(services.executor(), ProcessExecutor):
                # The imports of later stages would only take cores from these.
                for node in scheduler.ahead_of(waiting[0], steps=2):
                    if node not in prepared:
                        prepared.add(node)
                        services.servers.prepare(rebuilder.manifests.environment(node), node.stage.preload)
            return True

        dependencies = {node: node.dependencies for node in nodes}
        scheduler = self._scheduler = Scheduler(
            dependencies, examine, rebuilder.expected_seconds, services.slots, services.memory()
        )
        rebuilder.listener = progress
        with progress:
            scheduler.run(may_start)

    def _run_alone(self, make_nodes: Callable[[Graph], list[StageNode]]) -> Path:
        def attempt() -> Path:
            nodes, rebuilder = make_nodes(Graph(self.engine.tracker)), self.rebuilder()
            check_requirements((node.stage for node in nodes), self.engine.registry.tools)
            self._schedule(
                nodes, rebuilder, Progress(len(nodes), {}, None, verbose=self.flags.verbose), set()
            )
            for node, done in rebuilder.results.by_node.items():
                if done.outcome.error:
                    raise self._error_outside_workspace(node, done.outcome.error, done.outcome.log)
            return self._copy_out(StageOutput(nodes[-1]), rebuilder)

        return self._with_restarts(attempt)

    def _error_outside_workspace(self, node: StageNode, stage_error: BuildError, log: str) -> BuildError:
        error = error_for(stage_error, node, lambda path: shown(path, Path.cwd()))
        if log and not self.engine.read_only_store:
            path = self.engine.store.folder / "logs" / f"{node.stage.name}.log"
            path.parent.mkdir(exist_ok=True)
            path.write_text(log, errors="replace")
            error.log = str(path)
        return error

    def _copy_out(self, edge: StageOutput, rebuilder: Rebuilder) -> Path:
        tree, folder = rebuilder.results.content(edge), self.engine.store.scratch.new_path()
        rebuilder.fetcher.fetch(tree)
        write_tree(tree, self.engine.store.blobs, folder)
        return folder

    def _write_dumps(self, rebuilder: Rebuilder) -> None:
        for node, done in rebuilder.results.by_node.items():
            for label in node.labels if self.flags.dump_ir and done.outcome.dumps else ():
                folder = Path(self.flags.dump_ir or "", label.replace(":", "/").lstrip("/"), node.stage.name)
                write_tree(done.outcome.dumps, self.engine.store.blobs, folder)

    def _target_result(self, outcome: TargetOutcome, rebuilder: Rebuilder) -> TargetResult:
        plan = outcome.planned.plan
        extra = self._copy_out(plan.extra, rebuilder) if plan and plan.extra and outcome.succeeded else None
        report = outcome.written or (outcome.report.to_json() if outcome.report else {})
        return TargetResult(
            outcome.summary.label, outcome.status, outcome.summary.to_json(), report, extra, self.engine.root
        )

    def _stage_run(self, node: StageNode, done: StageResult) -> StageRun:
        start = done.start - self._began if done.start else 0.0
        return StageRun(node.stage.name, tuple(node.labels), done.status, start, done.seconds)

    def _notify(self, event: str, **arguments: object) -> None:
        try:
            with contextlib.redirect_stdout(sys.stderr if self.flags.json else sys.stdout):
                getattr(self.engine.registry.hook, event)(**arguments)
        except Exception as error:
            self.warn(self.engine.registry.blame(error).message)
