"""Notes the files, variables and libraries that a plugin's own code uses inside a stage.

The conformance check installs a copy of this file as `sitecustomize`, so workers load it as they start.
"""

from __future__ import annotations

import builtins
import importlib
import json
import os
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

_HERE = os.path.dirname(__file__)
_DEVICES = ("/dev/", "/proc/", "/sys/")
# Where libraries look for their own code and settings.
_LIBRARY_PLACES = (
    "/etc/", "/usr/", "/lib", os.path.expanduser("~/."),
    *(os.path.realpath(folder) + "/" for folder in (sys.prefix, *sys.path)),
)  # fmt: skip


class _Audit:
    def __init__(self) -> None:
        with open(f"{_HERE}/audited") as file:
            self._audited = set(file.read().split())
        self._uses = os.open(f"{_HERE}/uses", os.O_WRONLY | os.O_APPEND)

    def install(self) -> None:
        read_variable = type(os.environ).__getitem__
        import_statement, import_by_name = builtins.__import__, importlib.import_module

        def on_variable(environment: Any, name: str) -> Any:
            if name != "TMPDIR" and next(_callers(), None) in self._audited:
                self._note("variable", name)
            return read_variable(environment, name)

        def on_statement(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            module = import_statement(name, globals, locals, fromlist, level)
            self._on_import("" if level else name, sys._getframe().f_back)
            return module

        def on_name(name: str, package: str | None = None) -> ModuleType:
            module = import_by_name(name, package)
            self._on_import(name, sys._getframe().f_back)
            return module

        sys.addaudithook(self._on_event)
        type(os.environ).__getitem__ = on_variable  # type: ignore[method-assign]
        builtins.__import__, importlib.import_module = on_statement, on_name

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        opens = event in ("open", "os.listdir", "os.scandir") and isinstance(arguments[0], str | os.PathLike)
        callers = list(_callers()) if opens else []
        plugin = next((caller for caller in callers if caller in self._audited), None)
        if plugin is None:
            return
        path = os.path.realpath(arguments[0])
        # Inputs, the output and the scratch folder all lie in the job's folder.
        job = os.path.dirname(os.environ.get("TMPDIR", "/none/none"))
        own = [
            os.path.realpath(folder) + "/" for folder in (job, *getattr(sys.modules[plugin], "__path__", ()))
        ]
        if not f"{path}/".startswith((*_DEVICES, *own, *(() if callers[0] == plugin else _LIBRARY_PLACES))):
            self._note("file", path)

    def _on_import(self, name: str, importer: FrameType | None) -> None:
        top = name.partition(".")[0]
        if importer and _package(importer) in self._audited and top not in sys.stdlib_module_names:
            self._note("module", top)

    def _note(self, kind: str, name: str) -> None:
        use: dict[str, object] = {"kind": kind, "name": name}
        for frame in _stack():
            stage = frame.f_locals.get("self") if frame.f_code.co_name == "run" else None
            if stage is not None and hasattr(type(stage), "consumes"):
                tools = [tool for tool in (*stage.tools, *(stage.requires or ())) if isinstance(tool, str)]
                declared = {"tools": tools, "environment": list(stage.environment)}
                use |= {"stage": stage.name, **declared}
        os.write(self._uses, json.dumps(use).encode() + b"\n")


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


def _callers() -> Iterator[str]:
    """The packages outside the standard library that led here, nearest first, back to any import."""
    for package in map(_package, _stack()):
        if "importlib" in package:
            return
        if package != __name__ and package not in sys.stdlib_module_names:
            yield package


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


if __name__ == "sitecustomize" and "modelbuild.workers.server" in sys.orig_argv:
    _Audit().install()
