"""Runs jobs on this machine: lays out a folder, has a server fork, and collects what is left."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import pickle
import re
import shutil
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, error_class, storage_error
from modelbuild.api.execution import Blobs, Job, Outcome, Result
from modelbuild.base.machine import cores
from modelbuild.plugins.code import InstalledCode
from modelbuild.plugins.reads import Reads
from modelbuild.store import maintenance
from modelbuild.store.blobs import store_tree, write_tree
from modelbuild.store.store import Store
from modelbuild.tracker import Tracker
from modelbuild.workers import wire
from modelbuild.workers.processes import kill_group
from modelbuild.workers.servers import Servers, user_variables

#: In `Job.versions`, what marks a module's code, as against a distribution's version.
CODE_PREFIX = "code of "
_ATTEMPTS = 3
_LOG_BYTES = 1 << 20
_NEARLY_FULL = 1 << 16
# Frameworks colour their errors, whoever reads them.
_STYLE_CODE = re.compile(r"\x1b\[[\d;]*m")


class _ServerLost(Exception):
    pass


class ProcessExecutor:
    def __init__(self, store: Store, servers: Servers, reads: Reads) -> None:
        self._store = store
        self._servers = servers
        self._reads = reads
        self._connections: dict[socket.socket, int | None] = {}
        self._lock = threading.Lock()
        self._closed = False

    @property
    def slots(self) -> int:
        return cores()

    def run(self, job: Job, blobs: Blobs, progress: Callable[[str], None]) -> Outcome:
        for _ in range(_ATTEMPTS):
            folder = self._store.scratch.new_path()
            try:
                inputs = _lay_out(job, blobs, folder)
                ending = self._supervise(job, folder, progress)
                return _collect(job, blobs, folder, inputs, ending, self._reads)
            except _ServerLost:
                if self._closed:
                    break
            finally:
                self._store.scratch.discard(folder)
        message = f"the worker server for {job.name} keeps dying"
        hint = f"try `python -c 'import {', '.join(job._spec['preload']) or 'modelbuild'}'`"
        error = BuildError(message, hint=hint, code="workers_failed")
        return Outcome(Result({}, {}), error, _tail(self._servers.log))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for connection, pid in self._connections.items():
                if pid:
                    kill_group(pid)
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self._servers.close()

    def _supervise(self, job: Job, folder: Path, progress: Callable[[str], None]) -> int | None:
        """The process's exit status, or None if it ran out of time."""
        with self._lock:
            if self._closed:
                raise _ServerLost
            try:
                connection = self._servers.connect(job._spec["environment"], job._spec["preload"])
            except ConnectionError:
                raise _ServerLost from None
            self._connections[connection] = None
        deadline = None
        try:
            wire.send(connection, run=str(folder))
            for message in wire.receive(connection):
                if "exit" in message:
                    self._connections[connection] = None
                    return int(message["exit"])
                if "pid" in message:
                    self._connections[connection] = message["pid"]
                    deadline = time.monotonic() + job._spec["timeout"] if job._spec["timeout"] else None
                else:
                    progress(message["progress"])
                if deadline:
                    connection.settimeout(min(max(deadline - time.monotonic(), 1e-3), threading.TIMEOUT_MAX))
        except TimeoutError:
            return None
        except (OSError, ValueError):
            pass
        finally:
            with self._lock:
                if pid := self._connections.pop(connection):
                    kill_group(pid)
            connection.close()
        raise _ServerLost


class LocalExecutor:
    """The default executor, for use on another executor's machines.

    It refuses a job whose key assumed other tool versions or plugin code than this machine has.
    With `warm`, its servers outlive it.
    """

    def __init__(self, cache_dir: Path, *, warm: bool = False) -> None:
        self._store = Store(cache_dir)
        tracker = Tracker(self._store.database)
        self._code = InstalledCode(tracker)
        reads = Reads(tracker, self._code)
        self._processes = ProcessExecutor(self._store, Servers(cache_dir, self._code, warm=warm), reads)

    @property
    def slots(self) -> int:
        return self._processes.slots

    @property
    def blobs(self) -> Blobs:
        """The store in `cache_dir`."""
        return self._store.blobs

    def differences(self, job: Job) -> list[str]:
        """How this machine differs from what the job's key assumed."""
        found = []
        for name, wanted in job.versions.items():
            if name.startswith(CODE_PREFIX):
                module = name.removeprefix(CODE_PREFIX)
                if self._code.digest(module) != wanted or not self._code.is_current([module]):
                    found.append(f"other {name}")
            elif (actual := self._code.tools.version(name)) != wanted:
                found.append(f"{name} {actual}, not {wanted}")
        return found

    def run(self, job: Job, blobs: Blobs, progress: Callable[[str], None]) -> Outcome:
        if differences := self.differences(job):
            message = f"{job.name} is refused on a machine that has {'; '.join(differences)}"
            hint = "install the same packages on every machine"
            return Outcome(Result({}, {}), BuildError(message, hint=hint, code="version_mismatch"))
        return self._processes.run(job, blobs, progress)

    def close(self) -> None:
        self._processes.close()
        self._store.scratch.close()
        maintenance.keep_to_limit(self._store, maintenance.size_limit())
        self._store.close()


def _lay_out(job: Job, blobs: Blobs, folder: Path) -> dict[str, Path]:
    for name in ("inputs", "output", "work", *["dumps"] * job._spec["dump_ir"]):
        (folder / name).mkdir(parents=True)
    inputs = {name: folder / "inputs" / f"input{index:03}" for index, name in enumerate(job.inputs)}
    for name, tree in job.inputs.items():
        write_tree(tree, blobs, inputs[name])
    (folder / "job").touch(0o600)
    (folder / "job").write_bytes(pickle.dumps((job._spec, inputs, user_variables())))
    return inputs


def _collect(
    job: Job, blobs: Blobs, folder: Path, inputs: Mapping[str, Path], status: int | None, reads: Reads
) -> Outcome:
    def without_scratch(text: str, quote: Callable[[str], str] = str) -> str:
        for name, path in inputs.items():
            text = text.replace(quote(str(path)), quote(f"<input {name}>"))
        return text.replace(quote(f"{folder}/"), "")

    log = _STYLE_CODE.sub("", without_scratch(_tail(folder / "log")))
    dumps = store_tree(folder / "dumps", blobs)
    try:
        told = json.loads(
            without_scratch((folder / "outcome").read_text(), lambda text: json.dumps(text)[1:-1])
        )
    except (OSError, ValueError):
        return Outcome(Result({}, {}), _death(job, status, folder), log, dumps)
    told["notes"]["reads"] = reads.settle(told["reads"])
    if failure := told["error"]:
        return Outcome(Result({}, told["notes"]), _error(failure), log, dumps)
    return Outcome(Result(store_tree(folder / "output", blobs), told["notes"]), None, log, dumps)


def _error(fields: Mapping[str, Any]) -> BuildError:
    error = error_class(fields["exit_code"]).from_json(fields)
    error.message = _STYLE_CODE.sub("", error.message)
    return error


def _death(job: Job, status: int | None, folder: Path) -> BuildError:
    if status is None:
        message = f"{job.name} timed out after {job._spec['timeout']:g} s"
        return BuildError(message, hint="if it needs longer, raise --stage-timeout", code="timeout")
    if shutil.disk_usage(folder).free < _NEARLY_FULL:
        return storage_error(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    if status >= 0:
        return BuildError(f"{job.name} exited with status {status} before it finished", code="crashed")
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    if -status == signal.SIGKILL:
        hint = "that usually means memory ran out: lower -j, or use a larger machine"
        return BuildError(f"{job.name} was killed by {name}", hint=hint, code="killed")
    message = f"{job.name} crashed with {name} ({signal.strsignal(-status)})"
    return BuildError(message, hint="the log shows where", code="crashed")


def _tail(log: Path) -> str:
    try:
        with open(log, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _LOG_BYTES, 0))
            return file.read().decode(errors="replace")
    except OSError:
        return ""
