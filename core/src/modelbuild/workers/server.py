"""A server: imports heavy modules once, then forks a process for each request.

A request runs a stage, takes over a command's rebuild, or starts another server that imports one
more module. Servers thus form a tree, and each holds only what its stages asked for.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import marshal
import os
import select
import shutil
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from modelbuild.base.machine import memory_is_short
from modelbuild.workers import stage_process, wire
from modelbuild.workers.processes import die_with_parent, kill_group

_POLL_SECONDS = 1.0
_BRIEF_IDLE_SECONDS = 20.0
# Other systems' libraries are not safe to use after a fork.
_FORK_IS_SAFE = sys.platform == "linux"


@dataclass
class _Child:
    #: None once the client has gone.
    client: socket.socket | None
    #: To remove if the client cannot.
    folder: str | None


class Server:
    def __init__(self, listener: socket.socket, path: str, idle_seconds: float, owner: int | None) -> None:
        self._listener = listener
        self._path = path
        self._identity = _identity(path)
        self._idle_seconds = idle_seconds
        self._owner = owner
        self._children: dict[int, _Child] = {}
        self._stoppers: list[socket.socket] = []
        self._wakeup = socket.socketpair()

    def serve(self, preload: Sequence[str]) -> None:
        gc.disable()  # Imports leave little garbage, and looking for it takes a fifth of their time.
        for module in preload if _FORK_IS_SAFE else ():
            try:
                importlib.import_module(module)
            except Exception:  # The stage's own import will fail too, and is reported properly.
                traceback.print_exc()
        # Collections in a child then skip these objects, and so do not copy their pages.
        gc.freeze()
        gc.enable()
        self._wakeup[1].setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wakeup[1].fileno(), warn_on_full_buffer=False)
        last_busy = time.monotonic()
        while True:
            if self._step() or self._children:
                last_busy = time.monotonic()
            elif self._should_retire(time.monotonic() - last_busy):
                self._unlink()
            elif self._owner and not _is_alive(self._owner):
                shutil.rmtree(os.path.dirname(self._path), ignore_errors=True)
            if not self._children and not self._is_reachable() and not _readable([self._listener], 0):
                return

    def _should_retire(self, idle_seconds: float) -> bool:
        """Staying warm is not worth another program's running out of memory."""
        return idle_seconds > self._idle_seconds or (idle_seconds > _BRIEF_IDLE_SECONDS and memory_is_short())

    def _step(self) -> bool:
        clients = {child.client: pid for pid, child in self._children.items() if child.client}
        ready = _readable([self._listener, self._wakeup[0], *clients], _POLL_SECONDS)
        # A client says nothing after its request, so a readable one has closed its end.
        for client in clients.keys() & set(ready):
            kill_group(clients[client])
            client.close()
            self._children[clients[client]].client = None
        if self._wakeup[0] in ready:
            self._wakeup[0].recv(4096)
        self._reap()
        if self._listener in ready:
            self._accept()
        return bool(ready)

    def _accept(self) -> None:
        client, _ = self._listener.accept()
        try:
            client.settimeout(5)
            data, descriptors, _, _ = socket.recv_fds(client, 1 << 16, 3)
            request = marshal.loads(data)
            client.settimeout(None)
        except (OSError, ValueError, EOFError):
            client.close()
            return
        if "run" in request:
            self._supervise(client, lambda: _run_stage(Path(request["run"]), client), request["run"])
        elif "build" in request:
            self._supervise(client, lambda: sys.modules[request["build"]].main(descriptors), None)
        elif "import" in request:
            client.close()
            self._fork(lambda: self._become_server(descriptors[0], request))
        else:
            self._unlink()
            wire.send(client, busy=bool(self._children))
            # Left open, so that the client sees this process end.
            self._stoppers.append(client)
        for descriptor in descriptors:
            os.close(descriptor)

    def _supervise(self, client: socket.socket, work: Callable[[], int | None], folder: str | None) -> None:
        """Do work in a process that lives no longer than its client, or this server."""

        def in_own_group() -> int | None:
            os.setpgid(0, 0)
            die_with_parent()
            return work()

        pid = self._fork(in_own_group)
        with contextlib.suppress(OSError):  # Both sides do it, so that neither can be too late.
            os.setpgid(pid, pid)
        self._children[pid] = _Child(client, folder)
        wire.send(client, pid=pid)

    def _become_server(self, descriptor: int, request: dict[str, Any]) -> None:
        server = Server(socket.socket(fileno=descriptor), request["path"], self._idle_seconds, self._owner)
        server.serve([request["import"]])

    def _fork(self, work: Callable[[], int | None]) -> int:
        if pid := os.fork():
            return pid
        code = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            clients = filter(None, (child.client for child in self._children.values()))
            for inherited in (self._listener, *self._wakeup, *self._stoppers, *clients):
                inherited.close()
            code = work() or 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if child := self._children.pop(ended[0], None):
                    kill_group(ended[0])
                    if child.client:
                        wire.send(child.client, exit=os.waitstatus_to_exitcode(ended[1]))
                        child.client.close()
                    elif child.folder:
                        shutil.rmtree(child.folder, ignore_errors=True)

    def _is_reachable(self) -> bool:
        """Removing a server's socket is how anyone tells it to finish its work and exit."""
        return self._identity is not None and _identity(self._path) == self._identity

    def _unlink(self) -> None:
        if self._is_reachable():
            with contextlib.suppress(OSError):
                os.unlink(self._path)


def _readable(sockets: list[socket.socket], seconds: float) -> list[socket.socket]:
    return select.select(sockets, [], [], seconds)[0]


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _run_stage(folder: Path, client: socket.socket) -> None:
    if _FORK_IS_SAFE:
        stage_process.main(folder, client)
    else:
        client.set_inheritable(True)
        os.execv(
            sys.executable, [sys.executable, "-m", stage_process.__name__, str(folder), str(client.fileno())]
        )


def main() -> NoReturn:
    settings = json.loads(sys.argv[1])
    listener = socket.socket(fileno=settings["descriptor"])
    Server(listener, settings["path"], settings["idle_seconds"], settings["owner"]).serve(settings["preload"])
    os._exit(0)


if __name__ == "__main__":
    main()
