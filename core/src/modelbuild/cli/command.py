"""The base of the core's own commands, which see the whole engine."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from modelbuild.api.commands import Command, Session
from modelbuild.api.errors import BuildError, UsageError
from modelbuild.base.terminal import print_json
from modelbuild.load.labels import Label
from modelbuild.run.session import BuildSession
from modelbuild.summary import show_error


class CoreCommand(Command):
    def run(self, session: Session, arguments: Namespace) -> int:
        assert isinstance(session, BuildSession)
        return self.execute(session, arguments)

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        raise NotImplementedError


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
