"""`modelbuild.build`: the command, called from Python."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelbuild.api.commands import BuildResult, StageRun, TargetResult
from modelbuild.api.errors import BuildError, error_class
from modelbuild.load.labels import parse_label
from modelbuild.load.workspace import Workspace
from modelbuild.plan.base_plan import REPORT_ENDING
from modelbuild.run.output_folder import LOGS
from modelbuild.tracker import Tracker


def build(
    patterns: str | Sequence[str] = "//...",
    *,
    cwd: str | os.PathLike[str] = ".",
    tags: Sequence[str] = (),
    jobs: int | None = None,
    keep_going: bool = False,
    strict: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    flags: Sequence[str] = (),
    quiet: bool = False,
    check: bool = False,
) -> BuildResult:
    """Build targets as the command would in the folder `cwd`. `flags` are any others that it takes.

    A failure is in the result, or with `check` is raised. Progress goes to `sys.stderr` unless `quiet`.
    The build has a process of its own, so it sees edited plugins, and leaves this one's signals alone.
    """
    arguments = ["--json", *flags, *["--keep-going"] * keep_going, *["--strict"] * strict]
    arguments += [f"--tags={tag}" for tag in ([tags] if isinstance(tags, str) else tags)]
    arguments += [] if jobs is None else [f"--jobs={jobs}"]
    arguments += [f"--cache-dir={os.path.abspath(os.path.expanduser(cache_dir))}"] if cache_dir else []
    arguments += ["--", *([patterns] if isinstance(patterns, str) else patterns)]
    exit_code, data = _run(arguments, cwd, quiet)
    workspace = Workspace(Tracker(), Path(cwd).resolve())
    targets = [_target(summary, workspace) for summary in data["targets"]]
    stages = [StageRun(s["name"], tuple(s["targets"]), s["status"], 0, s["seconds"]) for s in data["stages"]]
    error = data["error"] and error_class(exit_code).from_json(data["error"])
    if error and check:
        raise error
    return BuildResult(exit_code, targets, stages, error)


def _run(arguments: list[str], cwd: str | os.PathLike[str], quiet: bool) -> tuple[int, dict[str, Any]]:
    command = [sys.executable, "-P", "-m", "modelbuild", *arguments]
    with tempfile.TemporaryFile() as answer:
        # Through a pipe, because a notebook shows only what is written to `sys.stderr`.
        with subprocess.Popen(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=answer,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as process:
            try:
                for line in process.stderr or ():
                    print(line * (not quiet), end="", file=sys.stderr, flush=True)
            except BaseException:
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        answer.seek(0)
        try:
            return process.returncode, json.load(answer)
        except ValueError:
            raise BuildError(f"the build ended with status {process.returncode}", code="crashed") from None


def _target(summary: dict[str, Any], workspace: Workspace) -> TargetResult:
    report: dict[str, Any] = {}
    if summary["outputs"] or (summary["error"] and summary["error"]["code"] == "check_failed"):
        stem = parse_label(summary["label"], "").stem
        path = workspace.output / (
            stem + REPORT_ENDING if summary["outputs"] else f"{LOGS}/{stem}/report.json"
        )
        report = json.loads(path.read_bytes()) if path.is_file() else {}
    return TargetResult(summary["label"], summary["status"], summary, report, root=workspace.root)
