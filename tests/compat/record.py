"""Writes this version's folder under `releases/`. Run it once, at the commit to be released."""

import contextlib
import json
import shutil
import sqlite3
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from file_server import served
from history import ROOT, move_history
from public import REPOSITORY, public

from modelbuild.testing import Workspace

RELEASES = Path(__file__).parent / "releases"
LEFT_OUT = shutil.ignore_patterns("__pycache__", ".*", "build-out")
# The tests repeat these in this order, in a workspace with nothing built.
COMMANDS = [
    "//:all",
    "//stored:all",
    "//faulty:too_large",
    "//faulty:bad_option",
    "//faulty:stale_costs",
    "//:unchecked --strict",
    "run //:lite --inputs input.npz",
    "inspect stored/artifacts/int8.tflite",
    "inspect stored/artifacts/served.mlrt",
    "inspect //:compiled",
    "compare //:lite //:int8",
    "explain //:lite",
    "query //:lite",
    "query //:lite --long",
    "query --rdeps test.npz",
    "cache stats",
    "cache verify",
    "cache gc",
    "plugins",
    "clean",
]


def record(release, scratch):
    if (release / "commands.json").exists():
        sys.exit(f"{release} is already recorded")
    if not (release / "workspace").exists():
        last = max(RELEASES.iterdir(), key=lambda path: [int(part) for part in path.name.split(".")])
        shutil.copytree(last / "workspace", release / "workspace", ignore=LEFT_OUT)
    workspace = Workspace(scratch, cache_dir=scratch / "cache/local")
    shutil.copytree(release / "workspace", workspace.root, dirs_exist_ok=True)
    record_artifacts(workspace, release)
    record_commands(workspace, release)
    record_cache(workspace, release)
    succeed(workspace, "init --plugin acme")
    shutil.copytree(workspace.root / "acme", release / "plugins/acme")
    shutil.copytree(REPOSITORY / "examples/onnx", release / "plugins/onnx", ignore=LEFT_OUT)
    write_lines(release / "public.json", public())


def record_artifacts(workspace, release):
    succeed(workspace, "run //:served --inputs input.npz --record-costs costs.json")
    shutil.copy(workspace.root / "costs.json", release / "workspace")
    with served(workspace.cache_dir.parent / "remote") as url:
        succeed(workspace, f"//:all --remote-cache {url}")
    for root in (workspace.root, release / "workspace"):
        shutil.rmtree(root / "stored/artifacts", ignore_errors=True)
        shutil.copytree(workspace.root / "build-out", root / "stored/artifacts", ignore=LEFT_OUT)


def record_commands(workspace, release):
    commands = {}
    for line in COMMANDS:
        done = workspace.command(*line.split(), "--json")
        text = done.stdout.replace(str(workspace.root), ROOT).replace(str(workspace.cache_dir), "<cache>")
        commands[line] = {"exit_code": done.returncode, "json": json.loads(text)}
    write_lines(release / "commands.json", commands)


def record_cache(workspace, release):
    """Leaves out the records and the digests of files, which hold only for one machine's files."""
    cache = workspace.cache_dir
    shutil.rmtree(cache / "v1/records")
    move_history(cache, workspace.root, ROOT)
    with contextlib.closing(sqlite3.connect(cache / "v1/index.sqlite", isolation_level=None)) as database:
        database.executescript("DELETE FROM entries WHERE kind = 'digest'; VACUUM")
    shutil.make_archive(release / "cache", "zip", cache.parent)


def succeed(workspace, line):
    if (done := workspace.command(*line.split())).returncode:
        sys.exit(done.stderr)


def write_lines(path, data):
    """JSON with a line for each entry of each part."""

    def part(value):
        if isinstance(value, list):
            return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "]"
        return "{\n  " + ",\n  ".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in value.items()) + "}"

    path.write_text("{" + ",\n ".join(f"{json.dumps(k)}: {part(v)}" for k, v in data.items()) + "}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(RELEASES / version("modelbuild"), Path(folder).resolve())
