"""A value that another thread provides.

The standard library's Future takes a condition variable for each operation, and wakes all its waiters at
once to fight for the GIL. That would be most of the cost of a batched call.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Future(Generic[T]):
    """One thread completes it, once. Any number may wait."""

    __slots__ = ("_callbacks", "_error", "_gate", "_value", "done")

    def __init__(self) -> None:
        self.done = False
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[], None]] = []
        self._gate = threading.Lock()
        self._gate.acquire()

    def set_result(self, value: T) -> None:
        self._value = value
        self._complete()

    def set_exception(self, error: BaseException) -> None:
        self._error = error
        self._complete()

    def result(self) -> T:
        """Only once it is done."""
        if self._error is not None:
            raise self._error
        return self._value

    def block(self) -> None:
        """Return when it is done. Each waiter that wakes lets the next one through."""
        with self._gate:
            pass

    def when_done(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)
        if self.done:
            self._call_back()

    def forward(self, to: Future[Any], pick: Callable[[T], Any] = lambda value: value) -> None:
        """Complete another future as this one is completed, with its error or `pick` of its value."""
        self.when_done(
            lambda: to.set_exception(self._error) if self._error else to.set_result(pick(self._value))
        )

    def _complete(self) -> None:
        self.done = True
        self._gate.release()
        self._call_back()

    def _call_back(self) -> None:
        # Two threads can be here together. Popping is atomic, so each callback still runs once.
        while self._callbacks:
            with contextlib.suppress(IndexError):
                self._callbacks.pop()()


def completed(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future
