"""The worker's end of a conversation, and the calls through which a client reaches it.

Those calls pass through the scheduler, so a client needs no route to the workers. A mailbox holds a
few pieces at most and goes with its task, so nothing is left when a client dies.
"""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

#: Whether there was room for a message, or one to take; and that message.
Attempt = tuple[bool, Any]

_CAPACITY = 4
_CALL_SECONDS = 0.5
_POLL_SECONDS = 0.005
_WAKE_SECONDS = 0.1

_by_key: dict[str, Mailbox] = {}


class Abandoned(Exception):
    """No one wants this task any more."""


class Mailbox:
    def __init__(self) -> None:
        self.incoming: queue.Queue[object] = queue.Queue(_CAPACITY)
        self.outgoing: queue.Queue[object] = queue.Queue(_CAPACITY)
        self.closed = threading.Event()

    def send(self, message: object) -> None:
        self._wait_to(lambda: self.outgoing.put(message, timeout=_WAKE_SECONDS))

    def receive(self) -> Any:
        return self._wait_to(lambda: self.incoming.get(timeout=_WAKE_SECONDS))

    def _wait_to(self, act: Callable[[], object]) -> object:
        while not self.closed.is_set():
            with contextlib.suppress(queue.Empty, queue.Full):
                return act()
        raise Abandoned


@contextlib.contextmanager
def opened(key: str) -> Iterator[Mailbox]:
    mailbox = _by_key[key] = Mailbox()
    try:
        yield mailbox
    finally:
        mailbox.closed.set()
        del _by_key[key]


async def deliver(key: str, message: object) -> Attempt:
    return await _try_briefly(lambda: _by_key[key].incoming.put_nowait(message))


async def collect(key: str) -> Attempt:
    return await _try_briefly(lambda: _by_key[key].outgoing.get_nowait())


async def _try_briefly(act: Callable[[], object]) -> Attempt:
    """This runs on the worker's event loop, so it must not block. The task may not have started yet."""
    deadline = time.monotonic() + _CALL_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(KeyError, queue.Empty, queue.Full):
            return True, act()
        await asyncio.sleep(_POLL_SECONDS)
    return False, None
