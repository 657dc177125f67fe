from __future__ import annotations

import codecs
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from modelbuild.base.terminal import paint
from modelbuild.cli import drawings
from modelbuild.cli.affected import affected_by, input_files
from modelbuild.cli.command import CoreCommand, end_command
from modelbuild.cli.parser import add_tags_flag
from modelbuild.engine import Engine
from modelbuild.load.document import YamlValue
from modelbuild.load.labels import Label, is_label
from modelbuild.load.references import written_dependencies
from modelbuild.plan.planner import PlannedTarget
from modelbuild.run.session import BuildSession


class Query(CoreCommand):
    """List targets, one label to a line, or draw their stages."""

    name = "query"
    example = """
build query //... --tags mobile
build query :foo --graph text
git diff --name-only main | build query --rdeps -
"""

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("patterns", nargs="*", metavar="PATTERN", help="default: //...")
        add_tags_flag(parser)
        add("--manual", action="store_true", help="let wildcards match targets tagged `manual`")
        add("--deps", action="store_true", help="add the targets that these take outputs of")
        add(
            "--rdeps",
            metavar="FILE",
            nargs="*",
            action="append",
            help="keep only the targets that depend on these files, or on one label; - reads stdin",
        )
        add("--long", action="store_true", help="follow each label with its backend or rule, and its tags")
        add("--graph", choices=tuple(drawings.STYLES), help="draw the stages")

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        engine, workspace = session.engine, session.engine.workspace
        groups = arguments.rdeps or []
        # After the first word of --rdeps, a label is a pattern, as it was when the flag took one word.
        patterns = [*arguments.patterns, *(word for group in groups for word in group[1:] if is_label(word))]
        changed = [word for group in groups for word in group[:1] + [w for w in group[1:] if not is_label(w)]]
        labels = session.select(patterns or ["//..."], manual=arguments.manual)
        errors = dict(labels)
        # A plain listing plans nothing, so it works before the model files are there.
        planned: dict[Label, PlannedTarget] = {}
        if arguments.deps or groups or arguments.graph:
            planned = {target.label: target for target in session.planner().plan(labels)}
            errors = {label: target.error for label, target in planned.items()}
        listed = list(planned if arguments.deps else labels)
        if groups:
            affected = affected_by(_with_stdin(changed), planned.values(), engine)
            listed = [label for label in listed if label in affected]
            for label in (
                affected & errors.keys()
            ):  # That a deleted file breaks a target is the answer, and no mistake.
                if (error := errors[label]) and error.code == "missing_file":
                    errors[label] = None
        listed = [label for label in listed if not errors[label]]
        rows = [_describe(label, planned.get(label), engine) for label in listed]
        plans = [plan for label in listed if (plan := planned[label].plan)] if arguments.graph else []
        drawing = drawings.STYLES[arguments.graph](plans, workspace.shown) if arguments.graph else None
        if arguments.json:
            return end_command(errors, {"targets": rows, **({"graph": drawing} if drawing else {})})
        if drawing is not None:
            print(drawing)
        else:
            for row in rows:
                details = (
                    [row["backend"] or row["rule"] or "", ",".join(row["tags"])] if arguments.long else []
                )
                print(*map(_cell, (row["label"], *details)), sep="\t")
        return end_command(errors, None)


def _cell(text: str) -> str:
    return paint(text).replace("\t", " ").replace("\n", " ")


def _with_stdin(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        if word == "-":
            lines = re.split(b"[\r\n\0]", sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8))
            yield from (os.fsdecode(_unquoted(line)) for line in lines if line)
        else:
            yield word


def _unquoted(line: bytes) -> bytes:
    """Git writes a name that has an accent as a C string."""
    if re.fullmatch(rb'"([^\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*"', line):
        return line[1:-1].decode("unicode_escape").encode("latin-1")
    return line


def _describe(label: Label, planned: PlannedTarget | None, engine: Engine) -> dict[str, Any]:
    workspace = engine.workspace
    target = workspace.target(label)
    dependencies = planned.dependencies if planned else written_dependencies(workspace, target)
    return {
        "label": str(label),
        "rule": _name(target.rule),
        "backend": None if target.rule else _name(target.get("backend")),
        "tags": list(target.tags),
        "deps": [str(dependency) for dependency in dependencies],
        "location": str(target.place),
        **({"files": [workspace.shown(file) for file in input_files(planned, engine)]} if planned else {}),
    }


def _name(written: YamlValue | None) -> str | None:
    return written.value.lower() if written and isinstance(written.value, str) else None
