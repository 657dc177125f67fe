"""What a running stage is given, and how it speaks."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.notes import VERDICT_FIELD, Notes, RepairNote, Verdict


class Context:
    """A stage's inputs, its output folder, and its notes for the user.

    Notes are stored with the output, so a cached build shows them again.
    """

    def __init__(
        self,
        inputs: Mapping[str, Path],
        output: Path,
        *,
        dump_dir: Path | None = None,
        disabled_repairs: Collection[str] = (),
        on_progress: Callable[[str], None] = print,
    ) -> None:
        #: Private copies of the stage's inputs, by the names that they were planned with.
        self.inputs = inputs
        #: An empty folder. What the stage leaves here is its result.
        self.output = output
        #: Where to write IR under `--dump-ir`, else None. It must not change the output.
        self.dump_dir = dump_dir
        self._disabled_repairs = disabled_repairs
        self._on_progress = on_progress
        self._notes = Notes()

    @property
    def input(self) -> Path:
        """The input named `model`: the previous stage's folder or, for an importer, the source."""
        return self.inputs["model"]

    def copy_input(self) -> None:
        """Start the output as a copy of the input folder, for a stage that changes only part of it."""
        shutil.copytree(self.input, self.output, dirs_exist_ok=True)

    def progress(self, text: str) -> None:
        """Say what a long stage is doing now."""
        self._on_progress(text)

    def warn(self, message: str) -> None:
        """Add a warning to the build's output and the report."""
        self._notes.warnings.append(message)

    def remark(self, message: str) -> None:
        """Add something that is worth knowing, and no fault, to the build's output and the report."""
        self._notes.remarks.append(message)

    def may_repair(self, name: str) -> bool:
        """False if the target switched off this entry of the stage's `repairs`."""
        return name not in self._disabled_repairs

    def repaired(self, name: str, message: str) -> None:
        """List a repair that fired, in the build's output and the report."""
        self._notes.repairs.append(RepairNote(name, message))

    def record(self, key: str, value: Any) -> None:
        """Set a top-level field of the report to JSON data.

        A later stage's value replaces an earlier one's; two mappings are merged.
        """
        self._notes.records[key] = value

    def set_verdict(self, verdict: Verdict) -> None:
        """Say whether the target's artifact is right, in the build's output and the report."""
        self.record(VERDICT_FIELD, verdict.to_json())
