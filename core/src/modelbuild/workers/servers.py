"""Finding, starting and stopping servers. Each listens on a socket that only its owner can reach."""

from __future__ import annotations

import contextlib
import fcntl
import json
import marshal
import os
import socket
import stat
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.base.stamps import import_path, process_limits
from modelbuild.plugins.code import InstalledCode
from modelbuild.store.blobs import data_digest
from modelbuild.store.scratch import remove
from modelbuild.workers import wire
from modelbuild.workers.processes import kill_group

_IDLE_SECONDS = 1800
_MOST_SERVERS = 10
_STOP_SECONDS = 60
_MAX_SOCKET_PATH = 100
# What loaders and numerical libraries read as they start. A stage sees no other undeclared variable.
_STARTUP_VARIABLES = ("LD_", "DYLD_", "OPENBLAS_", "OMP_", "MKL_", "PYTHONHOME")


def sockets_folder(cache_dir: Path) -> Path:
    """Outside the cache, which may be shared with others or lie on a network."""
    if chosen := os.environ.get("MODELBUILD_WORKERS_DIR"):
        # The folder may be anyone's, so nothing in it is touched but this one.
        return Path(chosen, f"modelbuild-{os.getuid()}").absolute()
    return _runtime_folder() / data_digest(str(cache_dir.resolve()))[:12]


def _runtime_folder() -> Path:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    parent = runtime if os.path.isdir(runtime) and os.access(runtime, os.W_OK) else "/tmp"
    return _make_private(Path(parent, f"modelbuild-{os.getuid()}"))


def _make_private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        hint = "remove it, or name a folder of your own in MODELBUILD_WORKERS_DIR"
        raise BuildError(f"the workers' folder {folder} is not yours", hint=hint, code="workers_failed")
    if status.st_mode & 0o077:
        folder.chmod(0o700)
    return folder


class Servers:
    """The servers for this interpreter, with these packages and this code of the core and the plugins."""

    def __init__(self, cache_dir: Path, code: InstalledCode, *, warm: bool) -> None:
        self._warm = warm
        self._most = min(_number("MODELBUILD_WORKERS_MAX", _MOST_SERVERS), sys.maxsize)
        self._folder = (
            sockets_folder(cache_dir) if warm else _runtime_folder() / f"once-{os.urandom(6).hex()}"
        )
        self._preload = ["modelbuild.api.hookspecs", *code.plugin_modules]
        version = [
            import_path(),
            sorted(code.distributions.folders.values()),
            code.stamps(),
            process_limits(),
        ]
        self._variables = {
            name: value for name, value in os.environ.items() if name.startswith(_STARTUP_VARIABLES)
        }
        self._family = data_digest(sys.prefix)[:8]
        self._generation = f"{self._family}-{data_digest([version, sorted(self._variables.items())])[:8]}"
        self._started: list[int] = []
        self._prepared: set[Path] = set()
        self._used: set[Path] = set()
        self.log = self._folder / "servers.log"

    def connect(self, environment: Mapping[str, str], preload: Sequence[str]) -> socket.socket:
        """A connection to the server that has imported `preload`. It may still be importing."""
        _make_private(self._folder)
        self._used.update(self.path(environment, preload[:count]) for count in range(len(preload) + 1))
        with contextlib.suppress(OSError):
            return _connect(self.path(environment, preload))
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            return self._connect_or_start(environment, preload)
        finally:
            os.close(descriptor)

    def prepare(self, environment: Mapping[str, str], preload: Sequence[str]) -> None:
        """Have a server start its imports now, for work that is likely to come."""
        if (path := self.path(environment, preload)) not in self._prepared:
            self._prepared.add(path)
            with contextlib.suppress(OSError):
                self.connect(environment, preload).close()

    def close(self) -> None:
        if not self._warm:
            for pid in self._started:
                kill_group(pid)
            remove(self._folder)
        elif self._used:
            self._retire_surplus()

    def path(self, environment: Mapping[str, str], preload: Sequence[str]) -> Path:
        return self._folder / f"{self._generation}-{data_digest([dict(environment), list(preload)])[:8]}.sock"

    def _connect_or_start(self, environment: Mapping[str, str], preload: Sequence[str]) -> socket.socket:
        path = self.path(environment, preload)
        with contextlib.suppress(OSError):
            return _connect(path)
        # The socket listens before its server exists, so no one has to wait and try again.
        with socket.socket(socket.AF_UNIX) as listener:
            path.unlink(missing_ok=True)
            with _address(path) as address:
                listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            if preload:
                with self._connect_or_start(environment, preload[:-1]) as parent:
                    request = marshal.dumps({"import": preload[-1], "path": str(path)})
                    socket.send_fds(parent, [request], [listener.fileno()])
            else:
                self._retire_older_generations()
                self._spawn(listener, path, environment)
            return _connect(path)

    def _retire_surplus(self) -> None:
        """The least recently used go, by their sockets' atimes, but none that this command used."""
        last_used = {}
        for path in self._folder.glob("*.sock"):
            with contextlib.suppress(OSError):
                status = path.stat()
                last_used[path] = time.time_ns() if path in self._used else status.st_atime_ns
                os.utime(path, ns=(last_used[path], status.st_mtime_ns))
        newest_first = sorted(last_used, key=last_used.__getitem__, reverse=True)
        for path in {*newest_first[int(self._most) :]} - self._used:
            path.unlink(missing_ok=True)

    def _retire_older_generations(self) -> None:
        for path in self._folder.glob(f"{self._family}-*.sock"):
            if not path.name.startswith(self._generation):
                path.unlink(missing_ok=True)

    def _spawn(self, listener: socket.socket, path: Path, environment: Mapping[str, str]) -> None:
        import subprocess

        settings = {
            "descriptor": listener.fileno(),
            "path": str(path),
            "idle_seconds": _number("MODELBUILD_WORKERS_IDLE", _IDLE_SECONDS),
            "owner": None if self._warm else os.getpid(),
            "preload": list(self._preload),
        }
        fixed = {"PYTHONPATH": os.pathsep.join(import_path()), "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
        with open(self.log, "wb") as log:
            server = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "modelbuild.workers.server", json.dumps(settings)],
                env={**self._variables, **user_variables(), **fixed, **environment},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self._started.append(server.pid)


def user_variables() -> dict[str, str]:
    """Given anew to each stage, so that they do not tie a server to one shell."""
    variables = {name: os.environ[name] for name in ("PATH", "HOME", "USER") if name in os.environ}
    if folders := os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders.split(os.pathsep)))
    return variables


def shut_down(cache_dir: Path) -> int:
    """Stop the warm servers of a cache, and say how many there were. A busy one first ends its stages."""
    folder = sockets_folder(cache_dir)
    stopped = 0
    for path in sorted(folder.glob("*.sock")):
        with contextlib.suppress(OSError, ValueError), _connect(path) as connection:
            connection.settimeout(_STOP_SECONDS)
            wire.send(connection, stop=True)
            stopped += 1
            for reply in wire.receive(connection):
                if reply["busy"]:
                    break
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        (folder / "servers.log").unlink(missing_ok=True)
        folder.rmdir()
    return stopped


def _number(variable: str, default: float) -> float:
    text = os.environ.get(variable) or default
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise UsageError(f"{variable} is `{text}`", hint=f"give a number, such as {default}")


def _connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _address(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    """A name for a socket that fits the kernel's limit, however deep its folder is."""
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        yield str(path)
        return
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)
