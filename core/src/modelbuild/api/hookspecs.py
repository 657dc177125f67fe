"""Every hook, in the order that a build reaches them. This file is the contract and its reference.

A plugin is a module with `@hookimpl` functions, named by an entry point in the group `modelbuild` or
under `workspace.plugins`. It may set `modelbuild_api = 1` to say which version of this API it needs.
A hook may leave out arguments that it does not use.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from modelbuild.api.commands import BuildResult, Command, StageRun
    from modelbuild.api.errors import BuildError
    from modelbuild.api.execution import Cache, Executor, Settings
    from modelbuild.api.planning import Backend, Output, Plan, Suggestion
    from modelbuild.api.rules import Rule
    from modelbuild.api.stages import Converter, Exporter, Importer, Inspector, Pass, Runner

API_VERSION = 1

hookspec = pluggy.HookspecMarker("modelbuild")
hookimpl = pluggy.HookimplMarker("modelbuild")


# Declaring


@hookspec
def modelbuild_importers() -> Sequence[type[Importer]]:
    """Stages that read sources. Several may read one kind of file, each into another format."""


@hookspec
def modelbuild_converters() -> Sequence[type[Converter]]:
    """Stages from one format to another, which the planner joins into routes from sources to backends."""


@hookspec
def modelbuild_passes() -> Sequence[type[Pass]]:
    """Stages that a target may name under `passes`."""


@hookspec
def modelbuild_backends() -> Sequence[Backend]:
    """Values of `backend`, each with its exporters."""


@hookspec
def modelbuild_runners() -> Sequence[type[Runner]]:
    """At most one stage per format that runs its models, for checks, `build run` and `build compare`."""


@hookspec
def modelbuild_inspectors() -> Sequence[type[Inspector]]:
    """At most one stage per format that describes its models, for `build inspect`."""


@hookspec
def modelbuild_rules() -> Sequence[type[Rule]]:
    """Values of `rule`. A target without one is a model."""


@hookspec
def modelbuild_target_keys() -> Mapping[str, Any]:
    """Keys that a target may have, each with its option type. Read them with `Plan.setting`."""


@hookspec
def modelbuild_workspace_keys() -> Mapping[str, Any]:
    """Keys that `workspace` may have, each with its option type. Read them from `Settings`."""


@hookspec
def modelbuild_commands() -> Sequence[Command]:
    """Subcommands of `build`."""


@hookspec
def modelbuild_add_arguments(parser: ArgumentParser) -> None:
    """Add flags to every command that builds. Read them from `Settings`."""


@hookspec
def modelbuild_extensions(point: str) -> Sequence[Any] | None:
    """Contributions to another plugin's extension point, which it gathers with `Plan.extensions`.

    Put them in a stage's fields: their plugins' code then joins that stage's key.
    """


@hookspec
def modelbuild_suggest_keys(source: Path) -> Sequence[Suggestion] | None:
    """For `build init`: target keys that suit this source. A `backend` is used if it can build the source."""


# Planning, once per model. Read nothing but the target's own files, and only their headers.


@hookspec(firstresult=True)
def modelbuild_diagnose_source(path: Path) -> BuildError | None:
    """Say what is wrong with a source that no importer recognises."""


@hookspec
def modelbuild_needs(plan: Plan) -> Mapping[str, Any] | None:
    """What this plugin's stages will need of the import; see `Importer.with_needs`."""


@hookspec
def modelbuild_transform(plan: Plan) -> None:
    """`plan.model` has reached a new format and had its passes. Extend the chain with `plan.then`."""


@hookspec
def modelbuild_finish_plan(plan: Plan) -> None:
    """`plan.model` is the artifact. Add what depends on it."""


@hookspec
def modelbuild_plan_check(plan: Plan, before: Exporter | None) -> Output | None:
    """Add the stages that judge `plan.checked`, and return the last, which `after_check` exporters await.

    It is called once: `before` the first such exporter or else, with None, after `modelbuild_finish_plan`.
    """


# Running


@hookspec
def modelbuild_caches(settings: Settings) -> Sequence[Cache] | None:
    """Caches to ask when the local one misses."""


@hookspec(firstresult=True)
def modelbuild_executor(name: str, settings: Settings) -> Executor | None:
    """The executor for `--executor NAME`, if it is this plugin's. Called when a stage first has to run."""


@hookspec
def modelbuild_reporters(settings: Settings) -> Sequence[Callable[[BuildResult], None]] | None:
    """Functions to call with the outcome of each build. Give none unless a flag asks for one.

    A command that has a reporter cannot take the short path.
    """


# Events. While a plugin listens to one, builds with nothing to do cannot take the short path.


@hookspec
def modelbuild_stage_finished(run: StageRun) -> None:
    """A stage ran, failed or was reused."""


@hookspec
def modelbuild_build_finished(result: BuildResult) -> None:
    """Artifacts have been published."""
