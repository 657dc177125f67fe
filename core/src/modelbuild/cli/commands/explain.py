from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from modelbuild.base.terminal import paint
from modelbuild.cli.command import CoreCommand, end_command
from modelbuild.load.workspace import Workspace
from modelbuild.plan.base_plan import BasePlan, CollectNode
from modelbuild.run.history import History
from modelbuild.run.rebuilder import Rebuilder
from modelbuild.run.report import error_for
from modelbuild.run.scheduler import Task
from modelbuild.run.session import BuildSession
from modelbuild.store.blobs import nested


class Explain(CoreCommand):
    """Say which stages a build would run, and why. Runs nothing."""

    name = "explain"
    example = "build explain //models:foo"
    builds = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("patterns", nargs="+", metavar="PATTERN")

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        workspace = session.engine.workspace
        planned = session.planner().plan(session.select(arguments.patterns))
        plans = [target.plan for target in planned if target.plan]
        rebuilder = _looked_up(plans, session.rebuilder(), workspace)
        if not rebuilder.caches and any(_is_lost(plan, rebuilder, workspace) for plan in plans):
            rebuilder = _looked_up(
                plans, dataclasses.replace(session.rebuilder(), verify_hits=True), workspace
            )
        history = History(session.engine.store.database, workspace)
        targets = [_explain(plan, rebuilder, history) for plan in plans]
        errors = {target.label: target.error for target in planned}
        if arguments.json:
            return end_command(errors, {"targets": targets})
        for target in targets:
            print(paint("\n".join(_lines(target))))
        return end_command(errors, None)


def _looked_up(plans: Sequence[BasePlan], rebuilder: Rebuilder, workspace: Workspace) -> Rebuilder:
    """Settle every stage whose result some cache has."""
    for node in dict.fromkeys(node for plan in plans for node in plan.nodes):
        if all(dependency in rebuilder.results.by_node for dependency in node.dependencies):
            while isinstance(task := rebuilder.examine(node, offer=False), Task) and task.is_light:
                task.run()
            if task is False and (error := rebuilder.results.by_node[node].outcome.error):
                raise error_for(error, node, workspace.shown)
    return rebuilder


def _is_lost(plan: BasePlan, rebuilder: Rebuilder, workspace: Workspace) -> bool:
    """Whether an artifact has a result, but is neither in build-out/ nor in the store."""
    if not all(output.node in rebuilder.results.by_node for output in plan.published):
        return False
    return any(
        not (workspace.output / path).exists() and not rebuilder.store.blobs.has(digest)
        for ending, tree in plan.artifact_trees(rebuilder.results.content).items()
        for path, (digest, _) in nested(tree, plan.target.label.stem + ending).items()
        if digest
    )


def _explain(plan: BasePlan, rebuilder: Rebuilder, history: History) -> dict[str, Any]:
    stages = []
    for node in (each for each in plan.nodes if not isinstance(each, CollectNode)):
        waits_for = [
            before.stage.name for before in node.dependencies if before not in rebuilder.results.by_node
        ]
        causes: list[str] = []
        if node in rebuilder.results.by_node:
            status = rebuilder.results.by_node[node].status
        else:
            manifest = rebuilder.manifests.of(node, rebuilder.inputs(node))
            causes = history.causes(plan, node, manifest, rebuilder.changed_reads(manifest))
            # A stage whose inputs are yet to be made is still sure to run if its own part has changed.
            status = "may_run" if waits_for and not (causes and history.knows(plan, node)) else "will_run"
            if status == "may_run":
                causes = []
            elif not causes:
                causes = ["its result is not in the cache"]
        stages.append({"name": node.stage.name, "status": status, "causes": causes, "after": waits_for})
    up_to_date = all(node in rebuilder.results.by_node for node in plan.nodes)
    return {"label": plan.label, "up_to_date": up_to_date, "stages": stages}


def _lines(target: dict[str, Any]) -> list[str]:
    if target["up_to_date"]:
        return [f"{target['label']} is up to date"]
    width = max((len(stage["name"]) for stage in target["stages"]), default=0)
    lines = [target["label"]]
    for stage in target["stages"]:
        why = "; ".join(stage["causes"]) or f"after {', '.join(stage['after'])}" * bool(stage["after"])
        lines.append(f"  {stage['status'].replace('_', ' '):<9} {stage['name']:<{width}}  {why}".rstrip())
    return lines
