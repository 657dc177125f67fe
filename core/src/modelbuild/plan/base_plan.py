"""What the plans of models and of rules share: stages, files, and the outputs of other targets."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild.api.execution import Tree
from modelbuild.api.options import File
from modelbuild.api.planning import Output
from modelbuild.api.stages import Stage
from modelbuild.base.stamps import Stamp
from modelbuild.load.document import YamlValue
from modelbuild.load.labels import Label
from modelbuild.load.packages import Target
from modelbuild.load.paths import PackageFiles
from modelbuild.load.references import Reference, References
from modelbuild.load.values import Reader, check_keys
from modelbuild.load.workspace import Workspace
from modelbuild.plan.graph import GeneratedFile, Graph, StageNode, StageOutput
from modelbuild.plan.requirements import check_requirements
from modelbuild.plugins.registry import Registry
from modelbuild.plugins.validation import check_stage
from modelbuild.tracker import Snapshot

REPORT_ENDING = ".report.json"


@dataclass(frozen=True)
class Collect(Stage):
    """Gives stages what another target publishes. The engine does this itself, once that target is done."""

    label: str
    #: One path within `build-out/`. With none, all its artifacts at their paths there, or only the `first`.
    path: str = ""
    first: bool = False
    with_report: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.label


@dataclass(eq=False, kw_only=True)
class CollectNode(StageNode):
    stage: Collect
    plan: BasePlan


@dataclass(frozen=True)
class PlanContext:
    workspace: Workspace
    registry: Registry
    graph: Graph
    #: The plan of the target that a value of BUILD.yaml refers to.
    plan_of: Callable[[Label, YamlValue], BasePlan]


class BasePlan:
    def __init__(self, target: Target, context: PlanContext) -> None:
        self.target = target
        self.workspace = context.workspace
        self.label = str(target.label)
        self.name = target.label.name
        self.nodes: dict[StageNode, None] = {}
        #: Without the stages that a command added, which must leave no trace in the report.
        self.own_nodes: list[StageNode] = []
        #: The targets whose outputs it takes.
        self.dependencies: dict[Label, BasePlan] = {}
        #: For its report: the user's files and the other targets' outputs that it rests on.
        self.sources: list[Snapshot | CollectNode] = []
        self.published: list[StageOutput] = []
        self.records: dict[str, Any] = {}
        self.warnings: list[str] = []
        #: The output that a command asked for.
        self.extra: StageOutput | None = None
        #: Of every file that planning looked for.
        self.stamps: dict[str, Stamp] = {}
        self._context = context
        self._registry = context.registry
        self._files = PackageFiles(self.workspace.root, self._exists)
        self.references = References(self.workspace, self._files, target.label)
        self._reader = Reader(self._file, self._files.python_file)
        self._disabled_repairs: list[str] = []
        self._collected: dict[Collect, CollectNode] = {}

    def check_requirements(self) -> None:
        check_requirements((node.stage for node in self.nodes), self._registry.tools)

    def make(self) -> None:
        """Read the target's keys, and add its stages."""
        self._add_stages()
        self.own_nodes = list(self.nodes)
        self.check_requirements()
        # A rule's output stands for all that led to it, or a comment in a script would change later reports.
        models = [plan for plan in self.dependencies.values() if not (plan.target.rule or self.target.rule)]
        own = (
            each
            for node in self.nodes
            for each in ([node] if isinstance(node, CollectNode) else node.snapshots)
        )
        self.sources = list(dict.fromkeys([*(each for plan in models for each in plan.sources), *own]))

    @property
    def endings(self) -> dict[str, str]:
        """What follows its name in each artifact that it promises, with the format if that is known."""
        raise NotImplementedError

    def artifact_trees(self, content: Callable[[StageOutput], Tree]) -> dict[str, Tree]:
        """Its artifacts by their endings, once its stages are done. Raises `BuildError`."""
        raise NotImplementedError

    def add(self, stage: Stage, /, **inputs: Output | File) -> StageOutput:
        check_stage(type(stage))
        node = self._context.graph.add(stage, inputs, self._disabled_repairs)
        self.nodes.update((each, None) for each in node.dependencies if isinstance(each, CollectNode))
        self.nodes[node] = None
        return StageOutput(node)

    def record(self, key: str, value: Any) -> None:
        self.records[key] = value

    def collected(self, path: str = "", *, first: bool = False, with_report: bool = False) -> StageOutput:
        """What it publishes, for another target's stages."""
        stage = Collect(self.label, path, first, with_report)
        if stage not in self._collected:
            inputs = {str(number): StageOutput(node) for number, node in enumerate(self.own_nodes)}
            self._collected[stage] = CollectNode(stage=stage, inputs={**inputs}, plan=self)
        return StageOutput(self._collected[stage])

    def generated(self, reference: Reference) -> GeneratedFile:
        """The file or folder that a reference to this target stands for."""
        ending, endings = reference.ending, list(self.endings)
        if ending is None and endings:
            in_one_folder = len(endings) > 1 and all(each.startswith("/") for each in endings)
            ending = "" if in_one_folder else endings[0]
        path = self.target.label.stem + (ending or "")
        if ending is None:
            output = self.collected(first=True)
        else:
            output = self.collected(path, with_report=ending == REPORT_ENDING)
        published = self.workspace.output / path
        place = published if reference.is_path else self.workspace.root / path
        return GeneratedFile(published, place, reference, output)

    def _add_stages(self) -> None:
        raise NotImplementedError

    def _check_keys(self, known: Collection[str], what: str) -> None:
        """A default that is meant for another kind of target is no mistake."""
        target, of_any_kind = self.target, self._registry.keys_of_any_target
        body = target.body.value.items()
        judged = {key: value for key, value in body if key in target.own_keys or key not in of_any_kind}
        check_keys(target.body.with_entries(judged), known, what)

    def _file(self, written: YamlValue) -> File:
        reference = self.references.find(written)
        if reference is None:
            return self._files.file(written)
        plan = self.dependencies[reference.label] = self._context.plan_of(reference.label, written)
        return plan.generated(reference)

    def _exists(self, path: Path) -> bool:
        stamps = self._context.graph.snapshot(File(path)).stamps
        self.stamps.update(stamps)
        return stamps[str(path)] is not None
