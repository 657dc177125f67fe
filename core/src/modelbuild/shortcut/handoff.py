"""Hands a small rebuild to a warm server, which has already imported the engine and the plugins.

Those imports take longer than the rebuild itself. The record names the server, and has just shown
that no code changed since, so the server's code is this process's.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

from modelbuild.base.record import CommandRecord
from modelbuild.base.stamps import import_path, process_limits

#: The module that the server has imported, and whose `main` carries out the build.
BUILDER = "modelbuild.cli.handed_off"


def hand_off(arguments: list[str], record: CommandRecord, stale: list[str]) -> int | None:
    """The build's exit code, or None if this process has to do the build after all."""
    if sys.platform != "linux" or not record.server or sys.getfilesystemencoding() != "utf-8":
        return None
    if record.process_limits != process_limits():
        return None
    connection = _socket.socket(_socket.AF_UNIX)
    handlers = {}
    try:
        connection.connect(record.server)
        credentials = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
        if credentials[1] != os.getuid():
            return None
        _send_request(connection, arguments, record, stale)
        with open(connection.fileno(), "rb", closefd=False) as replies:
            pid = marshal.load(replies)["pid"]
            for number in (_signal.SIGINT, _signal.SIGTERM):
                handlers[number] = _signal.signal(number, lambda *_: os.kill(pid, _signal.SIGINT))
            code: int = marshal.load(replies)["exit"]
        return code if code >= 0 else None
    except (OSError, EOFError):
        return None
    finally:
        connection.close()
        for number, handler in handlers.items():
            _signal.signal(number, handler)


def _send_request(
    connection: _socket.socket, arguments: list[str], record: CommandRecord, stale: list[str]
) -> None:
    umask = os.umask(0)
    os.umask(umask)
    process = (os.getcwd(), dict(os.environ), umask, import_path())
    with open(os.memfd_create("request"), "w+b") as details:
        marshal.dump((process, arguments, vars(record), stale), details)
        details.seek(0)
        descriptors = b"".join(number.to_bytes(4, sys.byteorder) for number in (details.fileno(), 1, 2))
        connection.sendmsg(
            [marshal.dumps({"build": BUILDER})], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)]
        )
