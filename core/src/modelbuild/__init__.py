"""A build system for machine-learning models. `__all__` is its API, for plugins and for `build`.

Names load on first use, because a build with nothing to do cannot afford their imports.
"""

TYPE_CHECKING = False  # Importing `typing` for this would cost more than that whole build.
if TYPE_CHECKING:
    from modelbuild.api.commands import BuildResult, Command, Session, StageRun, TargetResult
    from modelbuild.api.context import Context
    from modelbuild.api.errors import BuildError, CheckError, UsageError, did_you_mean
    from modelbuild.api.execution import (
        Blobs,
        Cache,
        Executor,
        Job,
        MissingBlob,
        Outcome,
        Result,
        Settings,
        Tree,
    )
    from modelbuild.api.hookspecs import hookimpl
    from modelbuild.api.notes import Notes, Verdict
    from modelbuild.api.options import File, PythonFile, Secret, Variable, option
    from modelbuild.api.output_files import output_file
    from modelbuild.api.planning import Backend, Output, Plan, Suggestion
    from modelbuild.api.rules import Rule, RulePlan
    from modelbuild.api.sizes import parse_size, size_text
    from modelbuild.api.stages import Converter, Exporter, Importer, Inspector, Pass, Program, Runner, Stage
    from modelbuild.base.terminal import print_json, printable
    from modelbuild.client import build
    from modelbuild.workers.executor import LocalExecutor

__all__ = [
    "Backend", "Blobs", "BuildError", "BuildResult", "Cache", "CheckError", "Command", "Context", "Converter",
    "Executor", "Exporter", "File", "Importer", "Inspector", "Job", "LocalExecutor", "MissingBlob", "Notes",
    "Outcome", "Output", "Pass", "Plan", "Program", "PythonFile", "Result", "Rule", "RulePlan", "Runner",
    "Secret", "Session", "Settings", "Stage", "StageRun", "Suggestion", "TargetResult", "Tree", "UsageError",
    "Variable", "Verdict", "build", "did_you_mean", "hookimpl", "option", "output_file", "parse_size",
    "print_json", "printable", "size_text",
]  # fmt: skip

_MODULES = (
    "api.errors", "api.options", "api.notes", "api.context", "api.stages", "api.planning", "api.rules",
    "api.commands", "api.execution", "api.hookspecs", "api.sizes", "base.terminal", "api.output_files",
    "workers.executor", "client",
)  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in __all__:
            from importlib import import_module

            for home in _MODULES:
                if hasattr(module := import_module(f"modelbuild.{home}"), name):
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'modelbuild' has no attribute {name!r}")
