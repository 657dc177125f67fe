"""The base of the core's own commands, which see the whole engine, and where commands are found."""

from __future__ import annotations

import importlib
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from modelbuild.api.commands import Command, Session
from modelbuild.api.errors import BuildError, UsageError
from modelbuild.base.terminal import print_json
from modelbuild.load.labels import Label
from modelbuild.plugins.registry import Registry
from modelbuild.run.session import BuildSession
from modelbuild.summary import show_error

# Each is the class of that name in the module of that name, imported only when it is used.
_CORE_COMMANDS = ("query", "explain", "init", "plugins", "schema", "cache", "clean", "shutdown", "completion")


class CoreCommand(Command):
    def run(self, session: Session, arguments: Namespace) -> int:
        assert isinstance(session, BuildSession)
        return self.execute(session, arguments)

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        raise NotImplementedError


def command_names(registry: Registry) -> list[str]:
    return list(dict.fromkeys((*_CORE_COMMANDS, *registry.commands.entries)))


def find_command(registry: Registry, name: str) -> Command | None:
    # The first release had no `completion`, so a plugin may have taken that name.
    if name not in _CORE_COMMANDS or (name == "completion" and name in registry.commands.entries):
        return registry.commands.get(name)
    command: Command = getattr(importlib.import_module(f"modelbuild.cli.commands.{name}"), name.title())()
    return command


def end_command(errors: Mapping[Label, BuildError | None], data: Mapping[str, Any] | None) -> int:
    """End a command that plans without building. A target's mistake does not hide the others' answers.

    `data` is the answer under `--json`.
    """
    mistakes = {label: error for label, error in errors.items() if error}
    for label, error in mistakes.items():
        show_error(error, f"{label}: ")
    if data is not None:
        print_json(
            {"ok": not mistakes, **data, "error": next((e.to_json() for e in mistakes.values()), None)}
        )
    return UsageError.exit_code if mistakes else 0
