"""Refusing stages that lack what they cannot do without."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Iterable

from modelbuild.api.errors import UsageError
from modelbuild.api.stages import Program, Stage
from modelbuild.plugins.distributions import ABSENT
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
    fixes = [shlex.join(["pip", "install", *packages])] if packages else []
    fixes += [program.install or f"put `{program.name}` on PATH" for program in programs]
    raise UsageError(
        f"not installed: {names}, which {' and '.join(dict.fromkeys(missing.values()))} cannot do without",
        hint="\n".join(fixes),
        code="missing_package",
    )
