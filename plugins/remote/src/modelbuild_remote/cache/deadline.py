"""Deadlines that hold however a request stalls.

A socket's timeout starts again with every byte, and does not cover looking up a name. So a request
runs on a thread of its own, and its caller stops waiting when it falls behind.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from modelbuild_remote.cache.faults import Unusable

T = TypeVar("T")

_STEP_BYTES = 1 << 20
# Of the timeout: how long a healthy server may take to answer.
_PROMPT_SHARE = 0.1


class Deadline:
    """One request, which has `seconds` to end or to move another MiB."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._started = time.monotonic()
        self._due = self._started + seconds
        self._moved = 0
        self._abandoned = False

    @property
    def delay(self) -> float:
        """The seconds taken so far that neither a prompt answer nor the bytes moved account for."""
        fair = self._seconds * (_PROMPT_SHARE + self._moved / _STEP_BYTES)
        return max(time.monotonic() - self._started - fair, 0)

    def watch(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Count a body's pieces as progress."""
        for piece in pieces:
            if self._abandoned:
                raise self._too_slow()
            if self._moved % _STEP_BYTES + len(piece) >= _STEP_BYTES:
                self._due = time.monotonic() + self._seconds
            self._moved += len(piece)
            yield piece

    def run(self, request: Callable[[], T]) -> T:
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(request())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        while not wait([future], self._due - time.monotonic()).done:
            if time.monotonic() >= self._due:
                self._abandoned = True
                raise self._too_slow()
        return future.result()

    def _too_slow(self) -> Unusable:
        return Unusable(f"timed out after {self._seconds:g} s")
