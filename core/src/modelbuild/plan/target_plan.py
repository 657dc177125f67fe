"""A model's plan: the API's `Plan`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.api.execution import Tree
from modelbuild.api.notes import VERDICT_FIELD, Verdict
from modelbuild.api.options import File
from modelbuild.api.planning import Backend, Output
from modelbuild.api.stages import Converter, Exporter, Stage, StageT, with_fields
from modelbuild.load.packages import Target
from modelbuild.plan.base_plan import BasePlan, PlanContext
from modelbuild.plan.graph import StageOutput
from modelbuild.plan.options import Options
from modelbuild.plan.passes import Passes
from modelbuild.plan.routes import pass_needs_back
from modelbuild.plan.sources import ARTIFACT_PREFIX
from modelbuild.plan.target_source import TargetSource
from modelbuild.plugins.registry import TARGET_KEYS
from modelbuild.plugins.validation import check_needs
from modelbuild.store.blobs import subtree


class TargetPlan(BasePlan):
    def __init__(self, target: Target, context: PlanContext) -> None:
        super().__init__(target, context)
        self.chain: list[StageOutput] = []
        self._settings: dict[str, Any] = {}
        #: The route's converters, with their options and needs.
        self._converters: list[Converter] = []
        #: Each as its own `plan` joined it to the chain, with any further inputs.
        self._joined: dict[type[Stage], tuple[Stage, dict[str, Output | File]]] = {}
        #: Formats that have had their passes.
        self._entered: set[str] = set()
        #: How many converters it takes until the model's ports no longer change.
        self._settling = 0
        self._checked: StageOutput | None = None
        #: The last stage of each check, as inputs for the exporters that wait for them.
        self._checks: dict[str, Output] = {}

    def _add_stages(self) -> None:
        """The backend and the other plugins add them."""
        target, registry = self.target, self._registry
        self._check_keys((*TARGET_KEYS, *registry.target_keys.entries), "the target")
        self._source_file = self._file(target.source_path)
        for key in target.body.value:
            if key in registry.target_keys.entries:
                self.setting(key)
        written = target.get("options") or target.place.with_entries({})
        source = target.get("source")
        detour = self._source.route.converters if source and "via" in source.keys else ()
        self._options = Options(written, self.backend, detour, registry, self._reader)
        of_backend = [self.configure(stage) for stage in self.backend.passes]
        self._passes = Passes(of_backend, target.get("passes"), registry, self._reader)
        switches = self._read("repairs", dict[str, bool]) or {}
        self._disabled_repairs = [name for name, enabled in switches.items() if not enabled]

        self.backend.plan(self)
        self.published.insert(0, self.model)
        registry.hook.modelbuild_finish_plan(plan=self)
        self._plan_check()

        self._check_leftovers(list(switches))

    @property
    def endings(self) -> dict[str, str]:
        return {_ending(name): "" for output in self.published for name in _artifacts(output.stage.writes)}

    def artifact_trees(self, content: Callable[[StageOutput], Tree]) -> dict[str, Tree]:
        trees = {}
        for output in self.published:
            tree = content(output)
            # The promised ones come first, in their order.
            for name in _artifacts((*output.stage.writes, *(path.partition("/")[0] for path in tree))):
                if part := subtree(tree, name):
                    trees[_ending(name)] = part
        if not trees:
            raise BuildError(
                f"{self.published[0].stage.name} wrote no artifact",
                hint=f"backend `{self.backend.name}` must end by writing `{ARTIFACT_PREFIX}<suffix>`",
                code="plugin_fault",
            )
        return trees

    @functools.cached_property
    def backend(self) -> Backend:
        name = self._read("backend", str)
        if name is None:
            hint = f"add one of: {', '.join(sorted(self._registry.backends.entries))}"
            raise UsageError("the target has no `backend`", hint=hint, code="missing_key")
        try:
            return self._registry.backends.require(name)
        except BuildError as error:
            raise error.at(self.target.get("backend")) from None

    @property
    def formats(self) -> Sequence[str]:
        formats = list(self._source.route.formats)
        for exporter in self.backend.exporters:
            if exporter.consumes in formats and exporter.produces not in ("", *formats):
                formats.append(exporter.produces)
        return formats

    @property
    def imported(self) -> StageOutput:
        stages = [self._loaded()[0].stage, *self._converters]
        described = (n for n in range(self._settling, len(stages)) if "interface.json" in stages[n].writes)
        return self._without_passes(next(described, self._settling))

    @property
    def model(self) -> StageOutput:
        return self._loaded()[-1]

    @property
    def checked(self) -> StageOutput:
        return self._checked or self.model

    @property
    def outputs(self) -> Sequence[StageOutput]:
        return [StageOutput(node) for node in self.nodes]

    def setting(self, key: str) -> Any:
        if key not in self._settings:
            self._settings[key] = self._read(key, self._registry.target_keys.get(key))
        return self._settings[key]

    def extensions(self, point: str) -> Sequence[Any]:
        return [item for offer in self._registry.hook.modelbuild_extensions(point=point) for item in offer]

    def configure(self, stage: type[StageT], /, **fixed: Any) -> StageT:
        return self._options.configure(stage, fixed)

    def load(self, **needs: Any) -> StageOutput:
        source, registry = self._source, self._registry
        for more in registry.hook.modelbuild_needs(plan=self):
            needs = {**more, **needs}
        converters = [self.configure(converter) for converter in source.route.converters]
        self._converters, needs = pass_needs_back(converters, {**self.backend.needs, **needs})
        for count, converter in enumerate(self._converters, 1):
            if not converter.keeps_ports or converter != converters[count - 1]:
                self._settling = count
        if source.importer is None:
            self._advance(cast(StageOutput, source.content))
        else:
            if not registry.faults:  # Else the stage that has them may be the broken one.
                takers = (*registry.importers.entries.values(), *registry.converters.entries.values())
                check_needs(self.backend, needs, takers)
            self._advance(self.add(source.importer.with_needs(needs, source.path), model=source.content))
        for converter in self._converters:
            converter.plan(self)
        return self.model

    def then(self, stage: Stage, /, **inputs: Output | File) -> StageOutput:
        if stage.consumes != self.model.format:
            raise UsageError(
                f"formats do not connect: {stage.name} of plugin `{self._registry.owner(stage.__module__)}` "
                f"consumes `{stage.consumes}`, but {self.model.stage.name} produces `{self.model.format}`",
                code="plugin_fault",
            )
        if isinstance(stage, Exporter) and stage.after_check:
            self._plan_check(stage)
            inputs = {**self._checks, **inputs}
        if isinstance(stage, Converter):
            self._joined[type(stage)] = stage, inputs
        return self._advance(self.add(stage, model=self.model, **inputs))

    def publish(self, output: Output) -> None:
        self.published.append(cast(StageOutput, output))

    def run(
        self, model: Output, samples: Output, *, plain: bool = False, **inputs: Output
    ) -> StageOutput | None:
        if runner := self._registry.runners.get(model.format):
            stage = runner() if plain else self.configure(runner)
            return self.add(stage, model=model, samples=samples, **inputs)
        return None

    def can_run(self, model: Output) -> bool:
        return self._registry.runners.get(model.format) is not None

    def run_reference(self, samples: Output) -> StageOutput | None:
        source = self._source
        if source.importer and (reference := source.importer.with_needs({}, source.path).reference()):
            for converter in self._converters[: self._settling]:
                reference = with_fields(reference, vars(converter))
            return self.add(reference, model=source.content, samples=samples)
        for count, format in enumerate(source.route.formats):
            if self._registry.runners.get(format):
                if count:
                    unjudged = " and ".join(source.route.names[: count + bool(source.importer)])
                    self.warnings.append(f"nothing can run the source itself, so {unjudged} are not checked")
                return self.run(self._without_passes(count), samples, plain=True)
        return None

    def inspect(self, model: Output) -> StageOutput | None:
        inspector = self._registry.inspectors.get(model.format)
        return self.add(inspector(), model=model) if inspector else None

    def always_run(self, output: Output) -> None:
        cast(StageOutput, output).node.always_run = True

    def set_verdict(self, verdict: Verdict) -> None:
        self.record(VERDICT_FIELD, verdict.to_json())

    @functools.cached_property
    def _source(self) -> TargetSource:
        target, keys = self.target, self.target.get("source")
        if not (keys and isinstance(keys.value, dict)):
            keys = target.source_path.with_entries({})
        return TargetSource(
            self._source_file, self.dependencies, keys, self.backend, self._registry, self._reader
        )

    def _loaded(self) -> list[StageOutput]:
        if not self.chain:
            message = f"backend `{self.backend.name}` must call plan.load() before it uses the model"
            raise UsageError(message, code="plugin_fault")
        return self.chain

    def _without_passes(self, converters: int) -> StageOutput:
        """The source after so many converters. If no pass came between, these are the chain's own stages."""
        model = self._loaded()[0]
        for converter in self._converters[:converters]:
            stage, inputs = self._joined.get(type(converter), (converter, {}))
            model = self.add(stage, model=model, **inputs)
        return model

    def _advance(self, output: StageOutput) -> StageOutput:
        self.chain.append(output)
        if output.format not in self._entered and not self._comes_again(output.format):
            self._entered.add(output.format)
            for stage in self._passes.due(output.format, late=False):
                self.then(stage)
            self._registry.hook.modelbuild_transform(plan=self)
            for stage in self._passes.due(output.format, late=True):
                self.then(stage)
        return self.model

    def _comes_again(self, format: str) -> bool:
        """Whether the route only passes through a format that the backend will write. Passes are for that."""
        *on_the_way, entry = self._source.route.formats
        is_written = any(exporter.produces == format for exporter in self.backend.exporters)
        return is_written and format in on_the_way and entry not in self._entered

    def _plan_check(self, before: Exporter | None = None) -> None:
        if self._checked is None:
            self._checked = self.model
            checks = self._registry.hook.modelbuild_plan_check(plan=self, before=before)
            self._checks = {f"check {number}": last for number, last in enumerate(checks, 1)}

    def _read(self, key: str, annotation: Any) -> Any:
        node = self.target.get(key)
        return self._reader.read(node, annotation, key) if node else None

    def _check_leftovers(self, switched_repairs: list[str]) -> None:
        self._passes.refuse_idle({model.format for model in self.chain})
        stages: list[type[Stage] | Stage] = [*self._registry.stages(), *(node.stage for node in self.nodes)]
        known = {name for stage in stages for name in stage.repairs} if switched_repairs else set()
        for name in switched_repairs:
            if name not in known:
                raise UsageError(
                    f"unknown repair `{name}`", hint=did_you_mean(name, known), key=f"repairs.{name}"
                )
        for name in self._options.unused():
            self.warnings.append(f"`options.{name}` has no effect: no stage of this target uses it")


def _artifacts(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name.startswith(ARTIFACT_PREFIX)]


def _ending(artifact: str) -> str:
    return "." + artifact.removeprefix(ARTIFACT_PREFIX)
