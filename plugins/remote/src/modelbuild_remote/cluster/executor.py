"""The engine's `Executor` on Dask. A task holds a job's description; files travel beside it."""

from __future__ import annotations

import contextlib
import functools
import uuid
from collections.abc import Callable

from modelbuild import Blobs, BuildError, Job, Outcome, Result, Settings
from modelbuild_remote.cluster import task
from modelbuild_remote.cluster.channel import TaskChannel, WorkerLost
from modelbuild_remote.cluster.connection import connected
from modelbuild_remote.cluster.pool import WorkerPool
from modelbuild_remote.cluster.transfer import Channel, request_files, supply_files
from modelbuild_remote.trees import blob_sizes

_ATTEMPTS = 3


class DaskExecutor:
    def __init__(self, settings: Settings) -> None:
        address = settings.flags.get("dask_scheduler")
        self._setup = task.Setup(settings.flags["warm_workers"], None if address else settings.cache_dir)
        self._resources = contextlib.ExitStack()
        self._client = self._resources.enter_context(connected(address))
        self._pool = WorkerPool(self._client, self._setup, settings.warn)

    @property
    def slots(self) -> int:
        return self._pool.slots

    def run(self, job: Job, blobs: Blobs, progress: Callable[[str], None]) -> Outcome:
        try:
            return self._run_somewhere(job, blobs, progress)
        except BuildError as error:
            return Outcome(Result({}, {}), error)
        except Exception:
            # Dask has no one exception for a client that has lost its scheduler.
            if self._client.status == "running":
                raise
            message = f"lost the Dask scheduler during {job.name}"
            hint = "build again once it is back; finished stages are kept"
            return Outcome(Result({}, {}), BuildError(message, hint=hint, code="scheduler_unreachable"))

    def close(self) -> None:
        """The scheduler then cancels this client's tasks, and they kill their stages."""
        with contextlib.suppress(OSError):  # A scheduler that was lost has been reported already.
            self._resources.close()

    def _run_somewhere(self, job: Job, blobs: Blobs, progress: Callable[[str], None]) -> Outcome:
        failures: dict[str, WorkerLost] = {}
        for _ in range(_ATTEMPTS):
            with self._pool.reserve(job, failures, progress) as worker:
                key = f"{job.name}-{uuid.uuid4().hex}"
                # Bound beforehand: Dask looks into arguments, and takes a key among them for a dependency.
                work = functools.partial(task.run_job, key, job, self._setup)
                running = self._client.submit(work, key=key, workers=[worker])
                try:
                    return _exchange_files(TaskChannel(self._client, worker, running), blobs, progress)
                except WorkerLost as lost:
                    failures[worker] = lost
                finally:
                    running.release()
        raise BuildError(
            "\n".join([f"{job.name} was tried {_ATTEMPTS} times", *map(str, failures.values())]),
            hint="see the workers' logs; they may be short of memory or disk",
            code="workers_failed",
        )


def _exchange_files(worker: Channel, blobs: Blobs, progress: Callable[[str], None]) -> Outcome:
    """The other half of `task.run_job`."""
    supply_files(worker, blobs)
    while not isinstance(outcome := worker.receive(), Outcome):
        progress(outcome)
    request_files(worker, blob_sizes(outcome.result.files, outcome.dumps), blobs)
    with contextlib.suppress(WorkerLost):
        worker.send("done")
    return outcome
