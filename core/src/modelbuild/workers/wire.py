"""Messages between a command, a server and a stage: small dicts, marshalled one after another."""

from __future__ import annotations

import contextlib
import marshal
import socket
from collections.abc import Iterator
from typing import Any


def send(connection: socket.socket, **message: Any) -> None:
    """The other end may have gone; its going is noticed where the connection is read."""
    with contextlib.suppress(OSError):
        connection.sendall(marshal.dumps(message))


def receive(connection: socket.socket) -> Iterator[dict[str, Any]]:
    """Messages, until the other end closes."""
    with connection.makefile("rb") as stream, contextlib.suppress(EOFError):
        while True:
            yield marshal.load(stream)
