"""Building the one target that a command is about."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from modelbuild import BuildResult, Output, Plan, Session, UsageError
from modelbuild_check.planning import checked_model


class StandIns:
    """The targets whose artifact cannot run here, so that a command runs the checked model."""

    def __init__(self) -> None:
        #: The stage that wrote that model, by label.
        self.stages: dict[str, str] = {}

    def model_to_run(self, plan: Plan) -> Output:
        model = checked_model(plan)
        if model != plan.model:
            self.stages[plan.label] = model.stage.name
        return model

    def tell(self, verb: str) -> None:
        for label, stage in self.stages.items():
            print(f"{label}: {verb} the checked model, from {stage}, and not the artifact", file=sys.stderr)


def is_label(text: str) -> bool:
    return text.startswith(("//", ":"))


def build_one(
    session: Session, label: str, extend: Callable[[Plan], Output | None]
) -> tuple[BuildResult, Path | None]:
    """The build, and the folder of the output that `extend` added if all went well."""
    if not is_label(label):
        raise UsageError(f"`{label}` is not a label", hint="name a target, such as //models:foo or :foo")
    if label.endswith(("...", ":all", ":*")):
        raise UsageError(
            f"`{label}` can match several targets", hint=f"name one; `build query {label}` lists them"
        )
    result = session.build([label], extend)
    extras = [target.extra for target in result.targets if target.extra]
    return result, extras[0] if extras and not result.exit_code else None


def failure_json(result: BuildResult) -> dict[str, object]:
    """What a build prints under `--json`, as far as it tells what went wrong."""
    return {"ok": False, "targets": [target.summary for target in result.targets]}
