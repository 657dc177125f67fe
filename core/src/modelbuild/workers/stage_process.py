"""The life of one stage's process, in the folder that the executor laid out for it."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import faulthandler
import importlib
import io
import json
import math
import os
import pickle
import shlex
import socket
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, TypedDict

from modelbuild.api.context import Context
from modelbuild.api.errors import BuildError, storage_error
from modelbuild.api.options import File, PythonFile
from modelbuild.api.stages import Pass, Stage
from modelbuild.workers import wire
from modelbuild.workers.recorder import Recorder


class Specification(TypedDict):
    stage: bytes
    plugin: str | None
    #: The inputs that `Context.inputs` shows; the rest hold files of the stage's fields, or plugins.
    given_inputs: list[str]
    #: The workspace plugins to load, by the input that holds each.
    scripts: dict[str, PythonFile]
    absent_tools: list[str]
    preload: tuple[str, ...]
    environment: dict[str, str]
    #: The user's variables that its fields name.
    variables: dict[str, str]
    #: Top-level modules of the plugins that take part.
    plugin_modules: list[str]
    #: The inputs that hold a user's Python, what that imports, and the variables that it may ask for.
    user_python: list[str]
    user_imports: list[str]
    offered_variables: dict[str, str]
    disabled_repairs: tuple[str, ...]
    dump_ir: bool
    timeout: float


def main(folder: Path, client: socket.socket) -> None:
    _isolate(folder)
    spec: Specification
    spec, inputs, variables = pickle.loads((folder / "job").read_bytes())
    (folder / "job").unlink()  # It may hold secrets.
    if "PYTHONPATH" not in spec["environment"]:
        # The server's lists our own packages, which would break another Python that a stage calls.
        os.environ.pop("PYTHONPATH", None)
    os.environ.update({**variables, **spec["variables"], **spec["environment"]})
    context = Context(
        {name: inputs[name] for name in spec["given_inputs"]},
        folder / "output",
        dump_dir=folder / "dumps" if spec["dump_ir"] else None,
        disabled_repairs=spec["disabled_repairs"],
        on_progress=lambda text: wire.send(client, progress=text[:200]),
    )
    recorder = Recorder(folder, spec["plugin_modules"])
    recorder.watch_programs()
    name, error = "a stage", None
    try:
        stage = _load_stage(spec, inputs)
        name = stage.name
        if spec["user_python"]:
            recorder.watch_python([inputs[each] for each in spec["user_python"]], spec["offered_variables"])
        stage.run(context)
        _check_outputs(stage, context.output, spec["plugin"])
    except BuildError as raised:
        error = raised
        if raised.__cause__:
            traceback.print_exception(raised.__cause__)
    except BaseException as raised:
        traceback.print_exc()
        error = _unexpected(raised, name, spec)
    sys.stdout.flush()
    sys.stderr.flush()
    failure = error and {**error.to_json(), "key": error.key, "exit_code": error.exit_code}
    reads = {**{f"module {module}": None for module in spec["user_imports"]}, **recorder.finish()}
    told = {"notes": _plain(context._notes.to_json()), "reads": reads, "error": failure}
    (folder / "outcome").write_text(json.dumps(told))


def _isolate(folder: Path) -> None:
    log = os.open(folder / "log", os.O_RDWR | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    faulthandler.enable()
    os.chdir(folder / "work")
    tempfile.tempdir = os.environ["TMPDIR"] = str(folder / "work")
    # When memory runs out, the kernel should take a stage, not the command or a server.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")


def _load_stage(spec: Specification, inputs: dict[str, Path]) -> Stage:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: bytes) -> File | PythonFile:
            name, relative = pickle.loads(reference)
            return _below(inputs[name], relative) if isinstance(relative, PythonFile) else File(inputs[name])

    importlib.invalidate_caches()
    for name, script in spec["scripts"].items():
        _below(inputs[name], script).load()
    stage: Stage = Unpickler(io.BytesIO(spec["stage"])).load()
    return stage


def _below(root: Path, file: PythonFile) -> PythonFile:
    return dataclasses.replace(
        file,
        path=root / file.path,
        data=tuple(File(root / data.path) for data in file.data),
        import_folders=tuple(root / folder for folder in file.import_folders),
    )


def _check_outputs(stage: Stage, output: Path, plugin: str | None) -> None:
    if missing := [name for name in stage.writes if not (output / name).exists()]:
        raise BuildError(
            f"{stage.name} of plugin `{plugin}` did not write its promised output {', '.join(missing)}",
            hint="a stage leaves in context.output everything that its `writes` lists",
            code="plugin_fault",
        )
    if isinstance(stage, Pass) and not any(output.iterdir()):
        raise BuildError(
            f"{stage.name} of plugin `{plugin}` wrote nothing",
            hint="a pass writes the whole model; start with context.copy_input()",
            code="plugin_fault",
        )


def _unexpected(error: BaseException, stage: str, spec: Specification) -> BuildError:
    if isinstance(error, ModuleNotFoundError) and (absent := spec["absent_tools"]):
        module = (error.name or "").partition(".")[0]
        wanted = [tool for tool in absent if tool.replace("-", "_") == module] or absent
        message = (
            f"{stage} needs {', '.join(f'`{tool}`' for tool in wanted)}, which is not installed ({error})"
        )
        return BuildError(message, hint=shlex.join(["pip", "install", *wanted]), code="missing_package")
    if isinstance(error, MemoryError):
        return BuildError(
            f"{stage} ran out of memory", hint="lower -j, or use a larger machine", code="out_of_memory"
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return storage_error(error)
    return BuildError(
        f"{stage} failed: {type(error).__name__}: {error}",
        hint=f"plugin `{spec['plugin']}` did not expect this; the log has the details",
        code="stage_exception",
    )


def _plain(value: Any) -> Any:
    """Notes as strict JSON: arrays become lists, and what is not finite becomes text."""
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_json = (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    )
    return value if is_json else str(value)


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
