"""The plugin's hooks."""

from __future__ import annotations

from typing import Any

from modelbuild import Command, Exporter, Output, Plan, Suggestion, hookimpl
from modelbuild_check.planning import plan_check, plan_shipping
from modelbuild_check.settings import Check


@hookimpl
def modelbuild_target_keys() -> dict[str, Any]:
    return {"check": bool | Check}


@hookimpl
def modelbuild_suggest_keys() -> list[Suggestion]:
    about = "real inputs; without them, seeded random ones"
    return [Suggestion("check", {"data": "test.npz"}, about, enabled=False)]


@hookimpl
def modelbuild_plan_check(plan: Plan, before: Exporter | None) -> Output | None:
    return plan_check(plan, is_last=before is None)


@hookimpl(trylast=True)
def modelbuild_finish_plan(plan: Plan) -> None:
    if plan.checked != plan.model:
        plan_shipping(plan)


@hookimpl
def modelbuild_commands() -> list[Command]:
    from modelbuild_check.commands.compare import CompareCommand
    from modelbuild_check.commands.inspect import InspectCommand
    from modelbuild_check.commands.run import RunCommand

    return [RunCommand(), InspectCommand(), CompareCommand()]
