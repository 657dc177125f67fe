"""Calls that can be cancelled, or given a deadline."""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from modelbuild_mlrt import tf_internals
from modelbuild_mlrt.runtime import tasks
from modelbuild_mlrt.runtime.futures import Future

T = TypeVar("T")


class Request:
    """What every stream of one such call shares."""

    def __init__(self) -> None:
        #: It fails, with the reason, once the call is to stop.
        self.stopped: Future[None] = Future()
        #: Stops a loop that TensorFlow is running.
        self.cancellation = tf_internals.new_cancellation()
        self._only_once = threading.Lock()

    def stop(self, reason: Exception) -> None:
        if self._only_once.acquire(blocking=False):
            self.stopped.set_exception(reason)
            self.cancellation.start_cancel()


#: None in a plain call, which so pays nothing for all this.
CURRENT: ContextVar[Request | None] = ContextVar("request", default=None)


def raise_if_stopped() -> None:
    if (request := CURRENT.get()) and request.stopped.done:
        request.stopped.result()


def wait(future: Future[T]) -> tasks.Task[T]:
    """For a future that other calls share, and that stopping this one does not complete."""
    if request := CURRENT.get():
        either, first = Future[None](), threading.Lock()
        for each in (future, request.stopped):
            each.when_done(lambda: either.set_result(None) if first.acquire(blocking=False) else None)
        yield either
        raise_if_stopped()
    return (yield from tasks.wait(future))


def start(call: Callable[[], T], timeout: float | None) -> concurrent.futures.Future[T]:
    """Run a call on a thread of its own. The future stays pending meanwhile, so that it can be cancelled."""
    request, outcome = Request(), concurrent.futures.Future[T]()

    def expire() -> None:
        request.stop(error := TimeoutError(f"the call did not finish within {timeout:g} seconds"))
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            outcome.set_exception(error)

    def run() -> None:
        CURRENT.set(request)
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            try:
                result = call()
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    def on_done(_: object) -> None:
        if outcome.cancelled():
            request.stop(concurrent.futures.CancelledError())
            # Only this wakes `concurrent.futures.wait`.
            outcome.set_running_or_notify_cancel()

    outcome.add_done_callback(on_done)
    if timeout is not None and timeout <= 0:
        expire()
        return outcome
    if timeout is not None:
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        outcome.add_done_callback(lambda _: timer.cancel())
    tasks.start_thread(run)
    return outcome
