from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.base.stamps import BUILD_FILE
from modelbuild.cli import drawings
from modelbuild.cli.command import CoreCommand, end_command
from modelbuild.cli.parser import add_tags_flag
from modelbuild.engine import Engine
from modelbuild.load.labels import Label, is_label, parse_label
from modelbuild.load.workspace import Workspace
from modelbuild.plan.planner import PlannedTarget
from modelbuild.run.session import BuildSession


class Query(CoreCommand):
    """List targets, one label to a line, or draw their stages."""

    name = "query"
    example = "build query //... --tags mobile\nbuild query --rdeps test.npz\nbuild query :foo --graph text"

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("patterns", nargs="*", metavar="PATTERN", help="default: //...")
        add_tags_flag(parser)
        add("--manual", action="store_true", help="let wildcards match targets tagged `manual`")
        add("--deps", action="store_true", help="add the targets that these take as sources")
        add("--rdeps", metavar="FILE_OR_LABEL", help="keep only the targets that depend on this")
        add("--long", action="store_true", help="follow each label with its backend and tags")
        add("--graph", choices=tuple(drawings.STYLES), help="draw the stages")

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        workspace = session.engine.workspace
        labels = session.select(arguments.patterns or ["//..."], manual=arguments.manual)
        errors = dict(labels)
        # A plain listing plans nothing, so it works before the model files are there.
        planned: dict[Label, PlannedTarget] = {}
        if arguments.deps or arguments.rdeps or arguments.graph:
            planned = {target.label: target for target in session.planner().plan(labels)}
            errors = {label: target.error for label, target in planned.items()}
        listed = [label for label in (planned if arguments.deps else labels) if not errors[label]]
        if arguments.rdeps:
            subject = _subject(arguments.rdeps, workspace)
            listed = [label for label in listed if _depends(planned[label], subject, session.engine)]
        rows = [_describe(label, planned.get(label), session.engine) for label in listed]
        plans = [plan for label in listed if (plan := planned[label].plan)] if arguments.graph else []
        drawing = drawings.STYLES[arguments.graph](plans, workspace.shown) if arguments.graph else None
        if arguments.json:
            return end_command(errors, {"targets": rows, **({"graph": drawing} if drawing else {})})
        if drawing is not None:
            print(drawing)
        else:
            for row in rows:
                details = [row["backend"], ",".join(row["tags"])] if arguments.long else []
                print(row["label"], *details, sep="\t")
        return end_command(errors, None)


def _subject(text: str, workspace: Workspace) -> Label | str:
    if is_label(text):
        return workspace.target(parse_label(text, workspace.current_package)).label
    for path in (Path(text), workspace.root / text):
        if path.exists():
            return os.path.realpath(path)
    raise UsageError(f"no such file: {text}", hint="give a file, a folder or a label", code="missing_file")


def _depends(target: PlannedTarget | None, subject: Label | str, engine: Engine) -> bool:
    while target:
        if isinstance(subject, Label):
            if target.label == subject:
                return True
        else:
            files = [str(engine.root / target.label.package / BUILD_FILE), *_files(target, engine)]
            if any(f"{os.path.realpath(file)}/".startswith(f"{subject}/") for file in files):
                return True
        target = target.dependency
    return False


def _files(target: PlannedTarget, engine: Engine) -> list[str]:
    """Its inputs, and the workspace's plugins that take part."""
    if not target.plan:
        return []
    scripts = engine.registry.scripts
    used = {name for node in target.plan.nodes for name in node.modules & scripts.keys()}
    snapshots = [*target.plan.snapshots, *(scripts[name].snapshot for name in used)]
    return sorted(
        {path for snapshot in snapshots for name, path in snapshot.files.items() if name[-1:] != "/"}
    )


def _describe(label: Label, planned: PlannedTarget | None, engine: Engine) -> dict[str, Any]:
    workspace = engine.workspace
    target = workspace.target(label)
    backend = target.get("backend")
    try:
        dependency = target.dependency
    except BuildError:
        dependency = None
    return {
        "label": str(label),
        "backend": backend.value.lower() if backend and isinstance(backend.value, str) else None,
        "tags": list(target.tags),
        "deps": [str(dependency)] if dependency else [],
        "location": str(target.place),
        **({"files": [workspace.shown(file) for file in _files(planned, engine)]} if planned else {}),
    }
