"""The loop whose iterations overlap: each starts as soon as it is known to be needed."""

from __future__ import annotations

from collections import deque
from typing import Any

from modelbuild_mlrt.runtime import tasks
from modelbuild_mlrt.runtime.futures import Future, completed
from modelbuild_mlrt.runtime.interpreter import Promise, Routine, Values
from modelbuild_mlrt.runtime.tensors import is_true


def async_while(body: Routine, condition: Any, values: Values, invariants: Values) -> tasks.Task[Values]:
    """Gives a future for each operand.

    `body` takes a promise of the next condition, then for each value its future and a promise of the next
    one, and then the invariants.
    """
    futures = [completed(value) for value in values]
    running: deque[Future[Any]] = deque()
    while is_true(condition):
        again: Future[Any] = Future()
        following: list[Future[Any]] = [Future() for _ in futures]
        ends = (end for pair in zip(futures, map(Promise, following), strict=True) for end in pair)
        running.append(tasks.spawn(body([Promise(again), *ends, *invariants])))
        futures = following
        # Running further ahead would only hold more results in memory.
        if len(running) > tasks.THREADS:
            yield from tasks.wait(running.popleft())
        condition = yield from tasks.wait(again)
    for iteration in running:
        yield from tasks.wait(iteration)
    return [completed(condition), *futures, *map(completed, invariants)]
