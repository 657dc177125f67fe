"""Running functions that suspend.

A task is a generator that yields each future that it has to wait for. It holds no thread while it
waits, so the pool cannot deadlock however small it is.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator
from contextvars import Context, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from modelbuild_mlrt.runtime.futures import Future

T = TypeVar("T")
Task = Generator[Future[Any], None, T]

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def wait(future: Future[T]) -> Task[T]:
    if not future.done:
        yield future
    return future.result()


def run(task: Task[T]) -> T:
    """Finish a task on the calling thread, which must not be the pool's."""
    try:
        while True:
            next(task).block()
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        task.close()


def spawn(task: Task[T]) -> Future[T]:
    """Start a task on the pool, as part of the same request."""
    result: Future[T] = Future()
    _pool().put((task, result, copy_context()))
    return result


def _advance(task: Task[T], result: Future[T], context: Context) -> None:
    try:
        context.run(task.__next__).when_done(lambda: _pool().put((task, result, context)))
    except StopIteration as stop:
        result.set_result(stop.value)
    except BaseException as error:
        result.set_exception(error)


@cache
def _pool() -> SimpleQueue[tuple[Task[Any], Future[Any], Context]]:
    # Not a ThreadPoolExecutor: that refuses work once the main thread has ended, though servers run on.
    ready: SimpleQueue[tuple[Task[Any], Future[Any], Context]] = SimpleQueue()

    def work() -> None:
        while True:
            _advance(*ready.get())

    for _ in range(THREADS):
        start_thread(work)
    return ready


def start_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="mlrt", daemon=True).start()
