"""The rule `command`: a shell command with declared inputs and outputs."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
import shutil
import sys
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from modelbuild import BuildError, Context, File, Output, Rule, RulePlan, Stage, UsageError, Variable, option
from modelbuild_rules.layout import files_below, is_inside, lay_out

_LOCATION = re.compile(r"\$\(location\s+([^)]+?)\s*\)")
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_SHOWN_LINES = 6
_PROGRESS_SECONDS = 3
_PROGRAM_HEADS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")


@dataclass(frozen=True)
class Command(Rule):
    """Run a shell command in a scratch folder that holds only its inputs, and publish its outputs."""

    name = "command"

    run: str = option("", "For `sh -e`. `$(location LABEL)` is where an input lies.")
    inputs: tuple[File, ...] = option((), "Files, folders and labels, which keep their relative paths.")
    outputs: tuple[str, ...] = option((), "The files and folders that it writes.")
    files: tuple[File, ...] = option((), "More inputs, under the name that Python files use.")
    env: tuple[Variable, ...] = option((), "Names of your variables that it gets.")
    tools: tuple[str, ...] = option((), "Distributions and programs whose change runs it again.")

    def __post_init__(self) -> None:
        if not self.run.strip():
            raise UsageError("a command needs `run`", hint="add `run: python train.py`", code="missing_key")
        if "\xa0" in _QUOTED.sub("", self.run):  # As text that was copied from a web page does.
            raise UsageError("`run` holds a no-break space (U+00A0)", hint="type a plain space", key="run")
        if not self.outputs:
            hint = "list the files that it writes, as in `outputs: [model.bin]`"
            raise UsageError("a command needs `outputs`", hint=hint, code="missing_key")

    def plan(self, plan: RulePlan) -> None:
        files = list(dict.fromkeys((*self.inputs, *self.files)))
        outputs = tuple(dict.fromkeys(_output(written, plan, files) for written in self.outputs))
        located = {text: _located(text, plan, files) for text in _LOCATION.findall(self.run)}
        placed: dict[Output | File, str] = {}
        for file in files:
            artifacts = plan.artifacts(file)
            placed[artifacts or file] = "." if artifacts else plan.place(file)
        # Each is among those already, unless its backend does not promise its artifact's name.
        placed |= {file: plan.place(file) for file in located.values()}
        script = _LOCATION.sub(lambda found: shlex.quote(_seen_as(located[found[1]], plan)), self.run)
        stage = Run(script, plan.package, tuple(placed.values()), outputs, self.env, self.tools)
        made = plan.add(stage, **{str(number): content for number, content in enumerate(placed)})
        for output in outputs:
            plan.publish(made.select(output), f"/{output}")


def _seen_as(file: File, plan: RulePlan) -> str:
    """Its path from the folder that the command runs in. It may lie above the workspace's root."""
    place = plan.place(file)
    root = "/workspace" * (place.count("..") + 1)
    return posixpath.relpath(f"{root}/{place}", f"{root}/{plan.package}")


def _output(written: str, plan: RulePlan, files: list[File]) -> str:
    path = posixpath.normpath(written.replace("\\", "/"))
    if not is_inside(path):
        hint = "give a path inside the folder that the command runs in"
        raise UsageError(f"the output `{written}` is outside the scratch folder", hint=hint, key="outputs")
    if any(f"{_seen_as(file, plan)}/".startswith(f"{path}/") for file in files):
        hint = "write the output under another name"
        raise UsageError(f"the output `{written}` is or holds an input", hint=hint, key="outputs")
    return path


def _located(text: str, plan: RulePlan, files: list[File]) -> File:
    file = plan.file(text)
    if file not in files:
        raise UsageError(f"`$(location {text})` is not an input", hint="add it to `inputs`", key="run")
    return file


@dataclass(frozen=True)
class Run(Stage):
    name = "rules.command"

    script: str
    #: The folder that it runs in, and where each input goes, both from the workspace's root.
    package: str
    places: tuple[str, ...]
    outputs: tuple[str, ...]
    env: tuple[Variable, ...]
    declared_tools: tuple[str, ...]

    @property
    def tools(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.declared_tools

    def run(self, context: Context) -> None:
        # Deep enough that no input's `..` leaves the scratch folder.
        depth = max((place.split("/").count("..") for place in self.places), default=0)
        top = Path("command").absolute()
        root = top.joinpath(*["workspace"] * depth)
        folder = root / self.package
        folder.mkdir(parents=True)
        lay_out(context, self.places, root, "inputs")
        _make_programs_executable(top)
        for output in self.outputs:
            (folder / output).parent.mkdir(parents=True, exist_ok=True)
        given = set(files_below(folder))
        last_lines = self._execute(folder, context)
        if missing := [output for output in self.outputs if not (folder / output).exists()]:
            new = [str(file.relative_to(folder)) for file in files_below(folder) if file not in given]
            raise BuildError(
                "\n".join([f"the command did not write its output {', '.join(missing)}", *last_lines]),
                hint=f"it wrote {', '.join(new[:5]) or 'no file'}; paths in `run` and `outputs` must agree",
                code="missing_output",
                key="outputs",
            )
        for output in self.outputs:
            # Copied, since a link among the outputs may point at an input.
            (context.output / output).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (folder / output).is_dir() else shutil.copyfile
            copy(folder / output, context.output / output)

    def _execute(self, folder: Path, context: Context) -> deque[str]:
        """Returns the last lines that it printed. All of them go to the stage's log."""
        import subprocess

        # With no `python` on the user's PATH, the command gets the one that runs the build.
        search = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{os.path.dirname(sys.executable)}"
        variables = {**os.environ, "PATH": search, "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        last_lines: deque[str] = deque(maxlen=_SHOWN_LINES)
        shown_at = time.monotonic()
        with subprocess.Popen(
            ["/bin/sh", "-ec", self.script],
            cwd=folder,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                print(line := line.replace(f"{folder}/", "").rstrip())
                last_lines.extend(filter(None, [line]))
                if line and time.monotonic() - shown_at > _PROGRESS_SECONDS:
                    context.progress(line)
                    shown_at = time.monotonic()
        if status := process.returncode:
            ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            raise BuildError(
                "\n".join([f"the command {ending}", *last_lines]),
                hint="it sees only the files under `inputs`, and the variables under `env`",
                code="command_failed",
                key="run",
            )
        return last_lines


def _make_programs_executable(folder: Path) -> None:
    """The cache keeps no file modes, so a program is known by how it begins."""
    for file in files_below(folder):
        with open(file, "rb") as opened:
            if opened.read(4).startswith(_PROGRAM_HEADS):
                file.chmod(0o755)
