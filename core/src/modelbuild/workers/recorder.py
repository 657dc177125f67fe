"""Notes what a stage uses without declaring it, as a compiler's depfile does.

Of every stage it sees the programs that the plugin's code starts. Of a user's Python it also sees
files, folders, variables and libraries. It cannot see into native code or child processes.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FrameType
from typing import Any

from modelbuild.base.stamps import stamp, value_digest

_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen ")
_LIBRARY_FOLDER = re.compile(r"/(site|dist)-packages(/|$)")
_NOT_FILES = ("/dev/", "/proc/", "/sys/")
# Where libraries keep their own code and settings.
_SYSTEM = ("/etc/", "/usr/", "/lib/", "/lib64/", f"{sys.base_prefix}/lib/", f"{sys.prefix}/lib/")
# Every child process reads these, and they differ between machines that build the same thing.
_PLUMBING = ("PATH", "TMPDIR")
_SHELLS = ("sh", "bash")
_COMMAND_WORD = re.compile(r"""(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*["']?([\w./+-]+)""")


class Recorder:
    """`finish` gives each read with a file's stamp or a variable's digest as it was then, or else None."""

    def __init__(self, job: Path, plugin_modules: Collection[str]) -> None:
        self._reads: dict[str, Any] = {}
        self._job = f"{job}/"
        self._plugin_modules = plugin_modules
        self._user_folders: tuple[str, ...] = ()
        self._written: set[str] = set()
        #: A native reader, such as h5py's, is not seen. But its path is usually a constant or a `Path`.
        self._mentioned: set[str] = set()
        self._modules_before = set(sys.modules)
        self._import_path = tuple(f"{folder}/" for folder in sys.path)

    def watch_programs(self) -> None:
        start, system = subprocess.Popen.__init__, os.system

        @functools.wraps(start)
        def on_start(process: Any, args: Any, *more: Any, **keywords: Any) -> None:
            self._program(keywords.get("executable") or args, in_shell=keywords.get("shell", False))
            start(process, args, *more, **keywords)

        def on_system(command: Any) -> int:
            self._program(command, in_shell=True)
            return system(command)

        subprocess.Popen.__init__, os.system = on_start, on_system  # type: ignore[method-assign, assignment]

    def watch_python(self, folders: Collection[Path], variables: Mapping[str, str]) -> None:
        """The user's code lies in `folders`, and gets each of `variables` when it asks for it."""
        # Frameworks that rewrite a function run the copy from the scratch folder.
        self._user_folders = (*(f"{folder}/" for folder in folders), f"{self._job}work/")
        recorder, status = self, os.stat

        class Environment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> Any:
                if name not in _PLUMBING and recorder._caller() == "user":
                    recorder._variable(name, variables.get(name))
                return super().__getitem__(name)

        @functools.wraps(status)
        def on_status(path: Any, **keywords: Any) -> os.stat_result:
            if self._caller() == "user":
                self._path("file", path, "user")
            return status(path, **keywords)

        def on_path(path: PurePath) -> str:
            asker = sys._getframe(1).f_code.co_filename
            if asker != __file__ and not _is_standard(asker) and self._caller():
                self._mentioned.add(os.path.abspath(str(path)))
            return str(path)

        os.environ.__class__, os.stat = Environment, on_status
        PurePath.__fspath__ = on_path  # type: ignore[method-assign, assignment]
        sys.addaudithook(self._on_event)

    def finish(self) -> dict[str, Any]:
        if self._user_folders:
            for name in sys.modules.keys() - self._modules_before:
                members = getattr(sys.modules.get(name), "__dict__", {})
                file = members.get("__file__")
                if isinstance(file, str) and file.startswith(self._job):
                    self._mentioned.update(_paths_in(members.values()))
                elif isinstance(file, str) and not _is_standard(file):
                    self._reads[f"module {name.partition('.')[0]}"] = None
            for path in filter(os.path.isfile, self._mentioned - self._written):
                self._path("file", path, "user")
            self._user_folders = ()
        # What the code wrote itself, such as a download that it keeps, counts as it was left.
        written = {f"file {path}" for path in self._written}
        return {read: None if read in written else seen for read, seen in sorted(self._reads.items())}

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (caller := self._caller()) and (path := _absolute(arguments[0])):
            if arguments[2] & (os.O_WRONLY | os.O_CREAT):
                self._written.add(path)
            else:
                self._path("file", path, caller)
        elif event in ("os.listdir", "os.scandir") and (caller := self._caller()):
            if "importlib" not in sys._getframe(1).f_code.co_filename:
                self._path("folder", arguments[0] or ".", caller)
        elif event == "exec" and arguments[0].co_filename.startswith(self._user_folders):
            self._mentioned.update(_paths_in(arguments[0].co_consts))

    def _caller(self) -> str | None:
        """`user` if the user's code asks, `library` if a library asks on its behalf, and else None."""
        caller = "user"
        for frame in _frames_outside_python(sys._getframe(2)):
            if frame.f_code.co_filename.startswith(self._user_folders):
                return caller
            if frame.f_code.co_name == "<module>":  # What a library reads as it loads is part of it.
                return None
            caller = "library"
        # A thread of the user's pool may run a library's function alone.
        return "library" if self._user_folders and threading.current_thread().name != "MainThread" else None

    def _path(self, kind: str, given: Any, caller: str) -> None:
        path = _absolute(given)
        if not path or f"{path}/".startswith((self._job, *_NOT_FILES)):
            return
        if "/__pycache__/" in path:
            with contextlib.suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        is_installed = _LIBRARY_FOLDER.search(path) or _is_standard(path)
        is_module = path.endswith(".py") and path.startswith(self._import_path)
        is_machinery = caller == "library" and (path.startswith(_SYSTEM) or f"{path}/" in self._import_path)
        if not (is_installed or is_module or is_machinery) and f"{kind} {path}" not in self._reads:
            self._reads[f"{kind} {path}"] = stamp(path) if os.path.isfile(path) else None

    def _variable(self, name: str, value: str | None) -> None:
        # One that is set to something else belongs to the stage, or to the code itself.
        if f"variable {name}" not in self._reads and os.environ.get(name) in (None, value):
            self._reads[f"variable {name}"] = value_digest(value)
            if value is not None:
                os.environ[name] = value

    def _program(self, command: Any, *, in_shell: bool) -> None:
        """Those that libraries start, to learn about the machine for one, are not the stage's."""
        frame = next(_frames_outside_python(sys._getframe(2)), None)
        module = frame and str(frame.f_globals.get("__name__")).partition(".")[0]
        if not frame or module in self._plugin_modules or frame.f_code.co_filename.startswith(self._job):
            with contextlib.suppress(TypeError, IndexError):  # `subprocess` will say what is wrong.
                names = _programs_in(command, in_shell=in_shell)
                self._reads.update(
                    (f"program {name}", None) for name in names if not name.startswith(self._job)
                )


def _programs_in(command: Any, *, in_shell: bool) -> Iterator[str]:
    is_one_word = isinstance(command, str | bytes | os.PathLike)
    words = [os.fsdecode(word) for word in ([command] if is_one_word else command)]
    if os.path.basename(words[0]) in _SHELLS and re.fullmatch(r"-\w*c", "".join(words[1:2])):
        words, in_shell = words[2:], True
    for name in _COMMAND_WORD.findall(words[0]) if in_shell else words[:1]:
        found = shutil.which(name) or ""
        # A script's `cp` and `cat` differ between machines to no effect. This Python is in every key.
        is_utility = in_shell and os.path.dirname(found) in ("/bin", "/usr/bin")
        is_python = os.path.realpath(found) == os.path.realpath(sys.executable)
        if (found or not in_shell) and not (is_utility or is_python):
            yield os.path.abspath(name) if "/" in name else name


def _frames_outside_python(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if not _is_standard(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _is_standard(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and not _LIBRARY_FOLDER.search(file)


def _absolute(path: Any) -> str | None:
    """None for a descriptor."""
    return None if isinstance(path, int) else os.path.abspath(os.fsdecode(path))


def _paths_in(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, CodeType):
            yield from _paths_in(value.co_consts)
        elif isinstance(value, str | PurePath) and str(value).startswith("/"):
            yield str(value)
