"""The plan of a target that has a `rule`: the API's `RulePlan`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import cast

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.api.execution import Tree
from modelbuild.api.notes import VERDICT_FIELD, Verdict
from modelbuild.api.options import File
from modelbuild.api.planning import Output
from modelbuild.load.document import YamlValue
from modelbuild.load.fields import user_fields
from modelbuild.load.packages import Target
from modelbuild.plan.base_plan import REPORT_ENDING, BasePlan, PlanContext
from modelbuild.plan.graph import GeneratedFile, StageOutput
from modelbuild.plugins.registry import COMMON_KEYS


class RuleTargetPlan(BasePlan):
    def __init__(self, target: Target, context: PlanContext) -> None:
        super().__init__(target, context)
        self.package = target.label.package
        self._endings: dict[str, str] = {}

    @property
    def endings(self) -> dict[str, str]:
        return self._endings

    def artifact_trees(self, content: Callable[[StageOutput], Tree]) -> dict[str, Tree]:
        for output in self.published:
            if (
                output.path
                and not content(output)
                and f"{output.path}/" not in content(StageOutput(output.node))
            ):
                raise BuildError(f"{output.stage.name} did not write {output.path}", code="plugin_fault")
        return {ending: content(output) for ending, output in zip(self._endings, self.published, strict=True)}

    def publish(self, output: Output, ending: str, *, format: str = "") -> None:
        is_inside = ending[:1] in ("", ".", "/") and not {"", ".", ".."} & set(ending.split("/")[1:])
        overlaps = (
            f"{ending}/".startswith(f"{other}/") or other.startswith(f"{ending}/")
            for other in (*self._endings, REPORT_ENDING)
        )
        if not is_inside or any(overlaps):
            raise UsageError(
                f"cannot publish `{self.name}{ending}`",
                hint="each output needs a place of its own within build-out/",
                code="output_conflict",
            )
        self._endings[ending] = format
        self.published.append(cast(StageOutput, output))

    def file(self, text: str) -> File:
        place = self.target.place
        return self._file(YamlValue(text, place.file, place.line, place.column))

    def place(self, file: File) -> str:
        path = file.place if isinstance(file, GeneratedFile) else file.path
        return os.path.relpath(path, self.workspace.root)

    def artifacts(self, file: File, *, with_report: bool = False) -> StageOutput | None:
        if isinstance(file, GeneratedFile) and file.reference.ending is None:
            return self.dependencies[file.reference.label].collected(with_report=with_report)
        return None

    def _add_stages(self) -> None:
        written = cast(YamlValue, self.target.rule)
        try:
            rule = self._registry.rules.require(self._reader.read(written, str, "rule"))
        except BuildError as error:
            raise error.at(written) from None
        self._check_keys((*COMMON_KEYS, *user_fields(rule)), f"a `{rule.name}` target")
        self.records = {"rule": rule.name, VERDICT_FIELD: Verdict("off").to_json()}
        self._reader.construct(rule, self.target.body, rule.name, {}).plan(self)
        if not self.published:
            raise UsageError(f"rule `{rule.name}` publishes nothing", code="plugin_fault")
