"""Stages run in this process, for benchmarks that need thousands of checks. A build forks for each stage."""

import contextlib
import json
import tempfile
from pathlib import Path

from modelbuild import CheckError, Context, Stage, Verdict
from modelbuild_check import Check
from modelbuild_check.stages import Compare
from modelbuild_check.subject import Subject


def run(stage: Stage, scratch: Path, **inputs: Path) -> Path:
    """The stage's output, in a new folder under `scratch`."""
    output = Path(tempfile.mkdtemp(dir=scratch))
    with contextlib.chdir(scratch):  # A stage may leave files in its current folder.
        stage.run(Context(inputs, output))
    return output


def default_verdict(scratch: Path, **inputs: Path) -> Verdict:
    output = Path(tempfile.mkdtemp(dir=scratch))
    try:
        Compare(Subject("model.*"), Check()).run(Context(inputs, output))
    except CheckError as error:
        return Verdict("failed", reason=error.message)
    return Verdict.from_json(json.loads((output / "verdict.json").read_text()))
