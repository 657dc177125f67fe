"""Subcommands of `build`, and the engine as they see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from modelbuild.api.errors import BuildError
from modelbuild.api.notes import VERDICT_FIELD, Verdict
from modelbuild.api.options import File
from modelbuild.api.planning import Output, Plan
from modelbuild.api.stages import Stage

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


@dataclass(frozen=True)
class StageRun:
    """What became of one stage. `start` counts seconds from the start of the build."""

    name: str
    targets: tuple[str, ...]
    status: str
    start: float = 0.0
    seconds: float = 0.0


@dataclass(frozen=True)
class TargetResult:
    """What became of one target.

    `summary` is its entry in `--json`, and `report` what `<name>.report.json` holds. `extra` is the
    folder of the output that `extend` asked for; it lasts until the command ends.
    """

    label: str
    status: str
    summary: Mapping[str, Any]
    report: Mapping[str, Any]
    extra: Path | None = None
    #: The workspace's root, from which the paths in `summary` start.
    root: Path = Path()

    @property
    def outputs(self) -> list[Path]:
        """Its artifacts in `build-out/`, the main one first."""
        return [self.root / path for path in self.summary["outputs"]]

    @property
    def warnings(self) -> list[str]:
        return list(self.summary["warnings"])

    @property
    def error(self) -> BuildError | None:
        return BuildError.from_json(self.summary["error"]) if self.summary["error"] else None

    @property
    def verdict(self) -> Verdict:
        return Verdict.from_json(self.summary[VERDICT_FIELD])

    @property
    def size(self) -> int | None:
        """The bytes of its first artifact, if it has any."""
        size: int | None = self.summary["size"]
        return size


@dataclass(frozen=True)
class BuildResult:
    """What became of a build. Its errors have already been shown."""

    exit_code: int
    targets: Sequence[TargetResult]
    stages: Sequence[StageRun]
    #: The command's own error, or else the first target's.
    error: BuildError | None = None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def target(self, label: str) -> TargetResult:
        """By its full label, such as `//models:foo`. Raises `KeyError`."""
        return {target.label: target for target in self.targets}[label]


class Session(Protocol):
    """The engine, set up from the flags that every command shares."""

    def build(
        self,
        patterns: Sequence[str],
        extend: Callable[[Plan], Output | None] | None = None,
        *,
        quiet: bool = False,
    ) -> BuildResult:
        """Build and publish targets. `extend` may add stages to each model that the patterns name.

        With `quiet`, only warnings and errors are shown afterwards.
        """

    def run(self, stage: Stage, /, **inputs: File) -> Path:
        """Run one stage, with no workspace, and return its output folder. Raises `BuildError`."""

    def inspect(self, path: Path) -> Path:
        """Import a file and run its format's inspector; return the folder of `inspection.json`."""


class Command:
    """`build <name>`. The docstring's first line is its summary, and the whole is its `--help`."""

    name: ClassVar[str]
    example: ClassVar[str]
    #: Whether it takes the flags of a build (`-j`, `-k`, `--tags`...). All take `--json`, `-v`
    #: and `--cache-dir`.
    builds: ClassVar[bool] = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        """Declare the command's own arguments."""

    def run(self, session: Session, arguments: Namespace) -> int:
        """Do the work and return the exit code. A `BuildError` is shown for you, also under `--json`."""
        raise NotImplementedError
