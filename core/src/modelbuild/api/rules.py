"""Rules: kinds of target other than models, such as a download or a command."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from modelbuild.api.options import File
from modelbuild.api.planning import Output
from modelbuild.api.stages import Stage


class RulePlan(Protocol):
    """The stages of one target of a rule. A `File` that was written as a label is an input like any other."""

    @property
    def label(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def package(self) -> str:
        """Its folder's path from the workspace's root, which is itself ""."""

    def add(self, stage: Stage, /, **inputs: Output | File) -> Output:
        """Add a stage. The target succeeds only if all its stages do."""

    def publish(self, output: Output, ending: str, *, format: str = "") -> None:
        """Publish a file or folder as `build-out/<package>/<name><ending>`.

        `ending` is like `.zip` or `/model.bin`, or empty. `format` is the `source.format` that a target
        gets when it takes this as its source, if the name does not tell.
        """

    def record(self, key: str, value: Any) -> None:
        """Set a top-level field of the report to JSON data."""

    def file(self, text: str) -> File:
        """The file that a path or a label stands for in this target's BUILD.yaml."""

    def place(self, file: File) -> str:
        """Its path from the workspace's root. A label's is its path within `build-out/`."""

    def artifacts(self, file: File, *, with_report: bool = False) -> Output | None:
        """If the file was written as a target's label: all that it publishes, laid out as in `build-out/`."""


@dataclass(frozen=True)
class Rule:
    """A value of `rule`. Its fields are the target's keys, read by their types as a stage's options are."""

    name: ClassVar[str]

    def plan(self, plan: RulePlan) -> None:
        """Add stages, and publish at least one output. Raise `UsageError` to refuse the target."""
        raise NotImplementedError(f"{type(self).__name__} defines no plan()")
