"""Which worker gets a job: the least busy of those that have the job's tools and code."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from distributed import Client

from modelbuild import BuildError, Job
from modelbuild_remote.cluster import task
from modelbuild_remote.cluster.channel import WorkerLost, call

_WAIT_SECONDS = 60
_POLL_SECONDS = 0.2


class WorkerPool:
    def __init__(self, client: Client, setup: task.Setup, warn: Callable[[str], None]) -> None:
        self._client = client
        self._setup = setup
        self._warn = warn
        self._lock = threading.Lock()
        self._threads: dict[str, int] = client.nthreads()
        self._reserved: Counter[str] = Counter()
        #: By worker and a job's versions: what the worker has instead, or "" if it has those.
        self._mismatches: dict[tuple[str, frozenset[tuple[str, str]]], str] = {}
        self._refused: set[str] = set()

    @property
    def slots(self) -> int:
        return max(sum(self._threads.values()), 1)

    @contextlib.contextmanager
    def reserve(self, job: Job, failed: Collection[str], progress: Callable[[str], None]) -> Iterator[str]:
        """A worker's address. One that has `failed` this job is the last choice."""
        worker = self._choose(job, failed, progress)
        try:
            yield worker
        finally:
            with self._lock:
                self._reserved[worker] -= 1

    def _choose(self, job: Job, failed: Collection[str], progress: Callable[[str], None]) -> str:
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            threads = self._threads = self._client.nthreads()
            if suitable := self._suitable(job, threads):
                tasks = self._client.processing()  # Other clients' too, but not those just reserved.
                with self._lock:
                    load = {
                        w: (max(self._reserved[w], len(tasks.get(w, ()))) + 1) / threads[w] for w in suitable
                    }
                    worker = min(suitable, key=lambda w: (w in failed, load[w]))
                    self._reserved[worker] += 1
                return worker
            progress("waiting for a Dask worker")
            time.sleep(_POLL_SECONDS)
        raise BuildError(
            f"the Dask cluster has had no worker for {_WAIT_SECONDS} s",
            hint=f"start one with `dask worker {self._client.scheduler.address}`",
            code="no_workers",
        )

    def _suitable(self, job: Job, workers: Collection[str]) -> list[str]:
        """Raises if all that answer are refused."""
        mismatches = {}
        for worker in workers:
            with contextlib.suppress(WorkerLost):
                mismatches[worker] = self._mismatch(job, worker)
        refusals = {w: f"the Dask worker {w} is refused: {why}" for w, why in mismatches.items() if why}
        if refusals and len(refusals) == len(mismatches):
            raise BuildError(
                "\n".join([f"no worker can run {job.name}", *refusals.values()]),
                hint="install the same packages on every machine",
                code="version_mismatch",
            )
        with self._lock:
            for worker in refusals.keys() - self._refused:
                self._refused.add(worker)
                self._warn(refusals[worker])
        return [worker for worker in mismatches if worker not in refusals]

    def _mismatch(self, job: Job, worker: str) -> str:
        key = (worker, frozenset(job.versions.items()))
        if key not in self._mismatches:
            try:
                found = call(self._client, worker, task.differences, job, self._setup)
                self._mismatches[key] = f"it has {'; '.join(found)}" if found else ""
            except (ImportError, AttributeError, TypeError):
                self._mismatches[key] = "it lacks this release of modelbuild"
        return self._mismatches[key]
