"""A workspace on disk, and what a build in it did."""

from __future__ import annotations

import atexit
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from modelbuild.api.notes import VERDICT_FIELD, Verdict


@dataclass(frozen=True)
class Build:
    """One finished build."""

    root: Path
    exit_code: int
    stderr: str
    json: dict[str, Any]

    @property
    def ran(self) -> list[str]:
        """The names of the stages that ran, whether they succeeded or not."""
        return [stage["name"] for stage in self.json["stages"] if stage["status"] in ("ran", "failed")]

    def target(self, label: str) -> dict[str, Any]:
        """A target's object in `--json`."""
        by_label: dict[str, dict[str, Any]] = {target["label"]: target for target in self.json["targets"]}
        label = f"//{label}" if label.startswith(":") else label
        assert label in by_label, f"{label} was not part of the build:\n{self.stderr}"
        return by_label[label]

    def verdict(self, label: str) -> Verdict:
        return Verdict.from_json(self.target(label)[VERDICT_FIELD])

    def outputs(self, label: str) -> list[Path]:
        assert self.target(label)["outputs"], f"{label} has no artifact:\n{self.stderr}"
        return [self.root / path for path in self.target(label)["outputs"]]

    def report(self, label: str) -> dict[str, Any]:
        """A target's report; after a failed check, the one among its logs."""
        target = self.target(label)
        stem = target["label"].replace(":", "/").lstrip("/")
        name = f"{stem}.report.json" if target["outputs"] else f".logs/{stem}/report.json"
        path = self.root / "build-out" / name
        assert path.exists(), f"{label} has no report:\n{self.stderr}"
        report: dict[str, Any] = json.loads(path.read_text())
        return report


class Workspace:
    """A workspace inside `folder`, with a cache of its own. All share one set of warm workers."""

    def __init__(self, folder: Path, *, cache_dir: Path | None = None) -> None:
        self.root = folder / "workspace"
        self.cache_dir = cache_dir or folder / "cache"
        #: Variables that the command gets on top of this process's.
        self.environment = {"MODELBUILD_WORKERS_DIR": _workers_dir()}
        self.write("BUILD.yaml", "workspace: {}\n")

    def write(self, path: str, content: str | bytes) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def targets(self, targets: Mapping[str, Any], package: str = "", **sections: Any) -> Path:
        """Write a package's BUILD.yaml. `sections` are its other keys: `defaults` and `workspace`."""
        data = {**({} if package else {"workspace": {}}), **sections, "targets": targets}
        plain = json.loads(json.dumps(data, default=os.fspath))
        return self.write(os.path.join(package, "BUILD.yaml"), yaml.safe_dump(plain, sort_keys=False))

    def start(self, *arguments: str | Path, cwd: str = "") -> subprocess.Popen[str]:
        """Start the command, with pipes on all three streams."""
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "modelbuild", *map(str, arguments)],
            cwd=self.root / cwd,
            env={**os.environ, "MODELBUILD_CACHE_DIR": str(self.cache_dir), **self.environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def command(
        self, *arguments: str | Path, stdin: str = "", cwd: str = ""
    ) -> subprocess.CompletedProcess[str]:
        with self.start(*arguments, cwd=cwd) as process:
            stdout, stderr = process.communicate(stdin)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def build(self, *arguments: str | Path, cwd: str = "") -> Build:
        done = self.command("--json", *arguments, cwd=cwd)
        assert done.stdout, f"the command printed no JSON:\n{done.stderr}"
        return Build(self.root, done.returncode, done.stderr, json.loads(done.stdout))


@functools.cache
def _workers_dir() -> str:
    if chosen := os.environ.get("MODELBUILD_WORKERS_DIR"):
        return chosen
    folder = tempfile.mkdtemp(prefix="modelbuild-tests-")
    # Servers exit when their sockets go.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
