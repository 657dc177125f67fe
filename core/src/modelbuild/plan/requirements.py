"""Refusing stages that lack what they cannot do without."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Iterable

from modelbuild.api.errors import UsageError
from modelbuild.api.stages import Program, Stage
from modelbuild.plugins.distributions import ABSENT, canonical
from modelbuild.plugins.tools import Tools, tool_name


def requirements_of(stage: Stage) -> tuple[str | Program, ...]:
    """A stage of the first release may have an option with that name."""
    is_option = stage.requires != () and any(field.name == "requires" for field in dataclasses.fields(stage))
    return () if is_option else stage.requires


def check_requirements(stages: Iterable[Stage], tools: Tools) -> None:
    """Names all that is missing at once, so that one command installs it."""
    missing = {
        requirement: stage.name
        for stage in stages
        for requirement in requirements_of(stage)
        if tools.version(tool_name(requirement)) == ABSENT
    }
    if not missing:
        return
    packages = [each for each in missing if isinstance(each, str)]
    programs = [each for each in missing if isinstance(each, Program)]
    names = ", ".join(f"`{name}`" for name in (*packages, *(program.name for program in programs)))
    fixes = [shlex.join(["pip", "install", *_with_versions(packages)])] if packages else []
    fixes += [program.install or f"put `{program.name}` on PATH" for program in programs]
    raise UsageError(
        f"not installed: {names}, which {' and '.join(dict.fromkeys(missing.values()))} cannot do without",
        hint="\n".join(fixes),
        code="missing_package",
    )


def _with_versions(packages: Iterable[str]) -> list[str]:
    """Each as the installed plugins ask for it, in an extra for example."""
    from importlib.metadata import entry_points

    plugins = (point.dist for point in entry_points(group="modelbuild") if point.dist)
    wanted = (line.partition(";")[0].strip() for plugin in plugins for line in plugin.requires or ())
    by_name = {canonical(re.split(r"[^\w.-]", each)[0]): each for each in wanted}
    return [by_name.get(canonical(name), name) for name in packages]
