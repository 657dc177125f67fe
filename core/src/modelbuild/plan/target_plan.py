"""One target's plan: the API's `Plan`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.api.options import File
from modelbuild.api.planning import Backend, Output
from modelbuild.api.stages import Importer, Stage
from modelbuild.base.stamps import Stamp
from modelbuild.load.document import YamlValue
from modelbuild.load.fields import user_fields
from modelbuild.load.packages import TARGET_KEYS, Target
from modelbuild.load.paths import PackageFiles
from modelbuild.load.values import Reader, check_keys
from modelbuild.plan import sources
from modelbuild.plan.graph import Edge, Graph, Node
from modelbuild.plugins.registry import Registry
from modelbuild.plugins.validation import check_needs, check_stage
from modelbuild.tracker import Snapshot

StageT = TypeVar("StageT", bound=Stage)


class TargetPlan:
    def __init__(
        self, target: Target, dependency: TargetPlan | None, graph: Graph, registry: Registry, root: Path
    ) -> None:
        self.target = target
        self.dependency = dependency
        self.label = str(target.label)
        self.name = target.label.name
        self.nodes: dict[Node, None] = {}
        #: Without the stages that a command added, which must leave no trace in the report.
        self.own_nodes: list[Node] = []
        #: The user's files that the artifact and its check rest on, those of its dependency included.
        self.snapshots: list[Snapshot] = []
        self.published: list[Edge] = []
        self.records: dict[str, Any] = {}
        self.warnings: list[str] = []
        #: The output that a command asked for.
        self.extra: Edge | None = None
        #: Of every file that planning looked for.
        self.stamps: dict[str, Stamp] = {}
        self._graph = graph
        self._registry = registry
        self._files = PackageFiles(target.folder, root, self._exists)
        self._reader = Reader(self._files)
        self._options = target.get("options") or target.place.with_entries({})
        self._used_options: set[str] = set()
        self._settings: dict[str, Any] = {}
        self._formats_seen: set[str] = set()
        self._passes: list[tuple[Stage, YamlValue]] = []
        self._disabled_repairs: list[str] = []
        self._source: File | Edge | None = None
        self._importer: Importer | None = None
        self._imported: Edge | None = None
        self._model: Edge | None = None
        self._backend: Backend | None = None

    def make(self) -> None:
        """Read the target's keys, and let its backend and the other plugins add their stages."""
        check_keys(self.target.body, (*TARGET_KEYS, *self._registry.target_keys.entries), "the target")
        for key in self.target.body.keys.keys() - TARGET_KEYS:
            self.setting(key)
        check_keys(
            self._options, option_fields(self.backend, self._registry), f"`options` of {self.backend.name}"
        )
        self._passes = [(self.configure(stage), self.target.place) for stage in self.backend.passes]
        self._passes += self._listed_passes()
        switches = self._read("repairs", dict[str, bool]) or {}
        self._disabled_repairs = [name for name, enabled in switches.items() if not enabled]
        self.backend.plan(self)
        self.published.insert(0, self.model)
        self._registry.hook.modelbuild_finish_plan(plan=self)
        self._check_leftovers(list(switches))
        self.own_nodes = list(self.nodes)
        inherited = self.dependency.snapshots if self.dependency else []
        self.snapshots = list(
            dict.fromkeys([*inherited, *(s for node in self.nodes for s in node.snapshots)])
        )

    @property
    def backend(self) -> Backend:
        if self._backend is None:
            name = self._read("backend", str)
            if name is None:
                hint = f"add one of: {', '.join(sorted(self._registry.backends.entries))}"
                raise UsageError("the target has no `backend`", hint=hint, code="missing_key")
            try:
                self._backend = self._registry.backends.require(name)
            except BuildError as error:
                raise error.at(self.target.get("backend")) from None
        return self._backend

    @property
    def imported(self) -> Edge:
        return self._imported or self._not_loaded()

    @property
    def model(self) -> Edge:
        return self._model or self._not_loaded()

    @property
    def outputs(self) -> Sequence[Edge]:
        return [Edge(node) for node in self.nodes]

    def setting(self, key: str) -> Any:
        if key not in self._settings:
            self._settings[key] = self._read(key, self._registry.target_keys.get(key))
        return self._settings[key]

    def extensions(self, point: str) -> Sequence[Any]:
        return [item for offer in self._registry.hook.modelbuild_extensions(point=point) for item in offer]

    def configure(self, stage: type[StageT], /, **fixed: Any) -> StageT:
        self._used_options.update(user_fields(stage))
        return self._reader.construct(stage, self._options, "options", fixed)

    def load(self, **needs: Any) -> Edge:
        dependency = self.dependency
        source = self._source = (
            dependency.published[0] if dependency else self._files.file(self.target.source_path)
        )
        keys = self._source_keys()
        if isinstance(source, Edge) and source.format in self.backend.formats:
            check_keys(keys, ("path",), "a `source` that is a label")
            self._imported = source
        else:
            importer_class, format = self._reading(source, keys)
            check_keys(keys, ("path", *user_fields(importer_class)), f"a {format} `source`")
            self._importer = self._reader.construct(importer_class, keys, "source", {"format": format})
            for more in self._registry.hook.modelbuild_needs(plan=self):
                needs = {**more, **needs}
            path = source.path if isinstance(source, File) else None
            needs = {**self.backend.needs, **needs}
            if not self._registry.faults:  # Else the importer that has them may be the broken one.
                check_needs(self.backend, needs, self._registry.importers.entries.values())
            importer = self._importer.with_needs(needs, path)
            self._imported = self.add(importer, model=source)
        return self._advance(self._imported)

    def then(self, stage: Stage, /, **inputs: Output | File) -> Edge:
        if stage.consumes != self.model.format:
            raise UsageError(
                f"formats do not connect: {stage.name} of plugin `{self._registry.owner(stage.__module__)}` "
                f"consumes `{stage.consumes}`, but {self.model.stage.name} produces `{self.model.format}`",
                code="plugin_fault",
            )
        return self._advance(self.add(stage, model=self.model, **inputs))

    def add(self, stage: Stage, /, **inputs: Output | File) -> Edge:
        check_stage(type(stage))
        node = self._graph.add(stage, inputs, self._disabled_repairs)
        self.nodes[node] = None
        return Edge(node)

    def publish(self, output: Output) -> None:
        self.published.append(cast(Edge, output))

    def run(self, model: Output, samples: Output) -> Edge | None:
        runner = self._registry.runners.get(model.format)
        return self.add(self.configure(runner), model=model, samples=samples) if runner else None

    def run_reference(self, samples: Output) -> Edge | None:
        if self._importer and self._source and (reference := self._importer.reference()):
            return self.add(reference, model=self._source, samples=samples)
        # Without the target's options, which are about the artifact.
        runner = self._registry.runners.get(self.imported.format)
        return self.add(runner(), model=self.imported, samples=samples) if runner else None

    def inspect(self, model: Output) -> Edge | None:
        inspector = self._registry.inspectors.get(model.format)
        return self.add(inspector(), model=model) if inspector else None

    def always_run(self, output: Output) -> None:
        cast(Edge, output).node.always_run = True

    def record(self, key: str, value: Any) -> None:
        self.records[key] = value

    def _advance(self, output: Edge) -> Edge:
        self._model = output
        if output.format not in self._formats_seen:
            self._formats_seen.add(output.format)
            due = [stage for stage, _ in self._passes if stage.consumes == output.format]
            self._passes = [entry for entry in self._passes if entry[0].consumes != output.format]
            for stage in due:
                self.then(stage)
            self._registry.hook.modelbuild_transform(plan=self)
        return self.model

    def _read(self, key: str, annotation: Any) -> Any:
        node = self.target.get(key)
        return self._reader.read(node, annotation, key) if node else None

    def _exists(self, path: Path) -> bool:
        stamps = self._graph.snapshot(File(path)).stamps
        self.stamps.update(stamps)
        return stamps[str(path)] is not None

    def _source_keys(self) -> YamlValue:
        node = self.target.get("source")
        return node if node and isinstance(node.value, dict) else self.target.source_path.with_entries({})

    def _reading(self, source: File | Edge, keys: YamlValue) -> sources.Reading:
        try:
            if isinstance(source, Edge):
                readings = sources.of_artifact(self._registry, source.format)
            elif "format" in keys.value and not keys.value["format"].is_null:
                readings = sources.named(
                    self._registry, self._reader.read(keys.value["format"], str, "format")
                )
            else:
                readings = sources.recognise(self._registry, source.path)
        except BuildError as error:
            error.key = error.key or "source"
            raise
        if chosen := sources.choose(readings, self.backend.formats):
            return chosen
        offered = {importer.produces for importer, _ in readings}
        offered |= {source.format} if isinstance(source, Edge) else set()
        able = [
            name for name, other in self._registry.backends.entries.items() if offered & set(other.formats)
        ]
        hint = "start from the original model" + (f", or use the backend {' or '.join(able)}" if able else "")
        produced = {stage.produces for stage in self._registry.stages()}
        for wanted in set(self.backend.formats[:1]) - produced:
            hint = f"no stage produces `{wanted}`; {did_you_mean(wanted, offered)}"
        raise UsageError(
            f"formats do not connect: backend `{self.backend.name}` takes "
            f"{' or '.join(self.backend.formats)}, and this source is {' or '.join(sorted(offered))}",
            hint=hint,
            code="wrong_format",
            key="source",
        )

    def _listed_passes(self) -> list[tuple[Stage, YamlValue]]:
        listed = self.target.get("passes")
        entries = [] if listed is None else listed.value if isinstance(listed.value, list) else [listed]
        passes: list[tuple[Stage, YamlValue]] = []
        for entry in entries:
            named = (
                {entry.value: entry.with_entries({})}
                if isinstance(entry.value, str)
                else entry.mapping("a pass")
            )
            for name, options in named.items():
                try:
                    stage = self._registry.passes.require(name)
                except BuildError as error:
                    raise error.at(entry) from None
                passes.append((self._reader.read(options, stage, name), entry))
        return passes

    def _check_leftovers(self, switched_repairs: list[str]) -> None:
        for stage, place in self._passes:
            if place is not self.target.place:
                hint = f"its formats are {', '.join(sorted(self._formats_seen))}"
                raise place.error(
                    f"pass {stage.name} needs {stage.consumes}, which this target never has", hint
                )
        stages: list[type[Stage] | Stage] = [*self._registry.stages(), *(node.stage for node in self.nodes)]
        known = {name for stage in stages for name in stage.repairs} if switched_repairs else set()
        for name in switched_repairs:
            if name not in known:
                raise UsageError(
                    f"unknown repair `{name}`", hint=did_you_mean(name, known), key=f"repairs.{name}"
                )
        for name in sorted(self._options.keys.keys() - self._used_options):
            self.warnings.append(f"`options.{name}` has no effect: no stage of this target uses it")

    def _not_loaded(self) -> Edge:
        message = f"backend `{self.backend.name}` must call plan.load() before it uses the model"
        raise UsageError(message, code="plugin_fault")


def option_fields(backend: Backend, registry: Registry) -> dict[str, Any]:
    """The keys of `options` for a backend: the fields of its stages, and of their runners."""
    stages: list[type[Stage]] = [*backend.passes, *backend.exporters]
    runners = (registry.runners.entries.get(stage.produces or stage.consumes) for stage in backend.exporters)
    fields: dict[str, Any] = {}
    for stage in (*stages, *filter(None, runners)):
        for name, field in user_fields(stage).items():
            fields.setdefault(name, field)
    return fields
