"""In what order work runs. This knows nothing of keys, stores or processes."""

from __future__ import annotations

import heapq
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

N = TypeVar("N", bound=Hashable)

_STOP_SECONDS = 0.5
# Light tasks wait on a network, not on a core.
_LIGHT_SLOTS = 16


@dataclass(frozen=True)
class Task:
    """Slow work for a node. `run` is called on another thread, and the node is then examined again."""

    #: Tasks with the same identity do the same work, so only one is run.
    identity: Hashable
    run: Callable[[], None]
    #: Infinity makes it run alone.
    memory: float = 0
    #: Whether it only asks or tells a cache.
    is_light: bool = False


class Scheduler(Generic[N]):
    """Examines each node once its dependencies have succeeded, and runs the tasks that come of it.

    `examine` says whether the node succeeded, or gives a task to run first. Of the tasks that fit
    into the free slots and memory, the one with the costliest path ahead of it starts.
    """

    def __init__(
        self,
        dependencies: Mapping[N, Sequence[N]],
        examine: Callable[[N], bool | Task],
        cost: Callable[[N], float],
        slots: Callable[[], int],
        memory: float,
    ) -> None:
        """`dependencies` lists each node after those that it depends on."""
        self._examine = examine
        self._cost = cost
        self._slots = slots
        self._memory = memory
        self._unmet = {node: len(needed) for node, needed in dependencies.items()}
        self._dependents: dict[N, list[N]] = {node: [] for node in dependencies}
        for node, needed in dependencies.items():
            for dependency in needed:
                self._dependents[dependency].append(node)
        self._path_costs: dict[N, tuple[float, int]] = {}
        #: By `is_light`: each kind has slots of its own.
        self._queued: dict[bool, list[tuple[float, int, Task]]] = {True: [], False: []}
        self._waiting: defaultdict[Hashable, list[N]] = defaultdict(list)
        self._running: dict[Task, threading.Thread] = {}
        self._finished: queue.SimpleQueue[tuple[Task, BaseException | None]] = queue.SimpleQueue()

    def run(self, may_start: Callable[[Task, list[N]], bool]) -> None:
        """Run to the end. A task is dropped if `may_start` refuses the nodes that wait for it.

        An exception from a task or from `examine` is raised once the running tasks have ended.
        """
        try:
            self._visit([node for node, unmet in self._unmet.items() if not unmet])
            while self._start_tasks(may_start):
                self._visit(self._waiting.pop(self._next_finished().identity))
        except Exception:
            for thread in self._running.values():
                thread.join()
            raise

    def abandon(self) -> None:
        """Give tasks that were told to stop a moment to do so."""
        for thread in self._running.values():
            thread.join(_STOP_SECONDS / len(self._running))

    def ahead_of(self, node: N, steps: int) -> list[N]:
        """The node, and then those that follow it within so many steps."""
        found = [node]
        for _ in range(steps):
            found += [later for each in found for later in self._dependents[each]]
        return list(dict.fromkeys(found))

    def _visit(self, ready: list[N]) -> None:
        for node in ready:
            outcome = self._examine(node)
            if isinstance(outcome, Task):
                if outcome.identity not in self._waiting:
                    cost, position = self._path_cost(node)
                    heapq.heappush(self._queued[outcome.is_light], (-cost, position, outcome))
                self._waiting[outcome.identity].append(node)
            elif outcome:
                for dependent in self._dependents[node]:
                    self._unmet[dependent] -= 1
                    if not self._unmet[dependent]:
                        ready.append(dependent)

    def _path_cost(self, node: N) -> tuple[float, int]:
        if not self._path_costs:
            for position, later in reversed(list(enumerate(self._dependents))):
                ahead = max((self._path_costs[d][0] for d in self._dependents[later]), default=0.0)
                self._path_costs[later] = (self._cost(later) + ahead, position)
        return self._path_costs[node]

    def _start_tasks(self, may_start: Callable[[Task, list[N]], bool]) -> bool:
        for light, queued in self._queued.items():
            running = [task for task in self._running if task.is_light == light]
            too_large = []
            while queued and (not running or len(running) < (_LIGHT_SLOTS if light else self._slots())):
                entry = heapq.heappop(queued)
                task = entry[2]
                if not may_start(task, self._waiting[task.identity]):
                    del self._waiting[task.identity]
                elif running and sum(each.memory for each in (*running, task)) > self._memory:
                    too_large.append(entry)
                else:
                    running.append(task)
                    self._running[task] = threading.Thread(target=self._work, args=(task,), daemon=True)
                    self._running[task].start()
            for entry in too_large:
                heapq.heappush(queued, entry)
        return bool(self._running)

    def _work(self, task: Task) -> None:
        try:
            task.run()
        except BaseException as error:
            self._finished.put((task, error))
        else:
            self._finished.put((task, None))

    def _next_finished(self) -> Task:
        task, error = self._finished.get()
        del self._running[task]
        if error:
            raise error
        return task
