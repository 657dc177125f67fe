"""What a worker does. A stage runs in a child process, since a crash inside a worker would be retried."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from distributed import Status, Worker, get_worker

from modelbuild import Job, LocalExecutor
from modelbuild_remote.cluster import mailbox
from modelbuild_remote.cluster.transfer import request_files, supply_files
from modelbuild_remote.trees import blob_sizes

_WATCH_SECONDS = 0.1


@dataclass(frozen=True)
class Setup:
    """How workers run this client's jobs."""

    warm: bool
    #: None leaves the choice to each worker.
    cache_dir: Path | None

    def executor(self, worker: Worker) -> LocalExecutor:
        own = os.environ.get("MODELBUILD_CACHE_DIR") or Path(worker.local_directory, "modelbuild")
        return LocalExecutor(self.cache_dir or Path(own).expanduser().absolute(), warm=self.warm)


async def differences(job: Job, setup: Setup, dask_worker: Worker) -> list[str]:
    def compare() -> list[str]:
        with contextlib.closing(setup.executor(dask_worker)) as executor:
            return executor.differences(job)

    return await asyncio.to_thread(compare)


def run_job(key: str, job: Job, setup: Setup) -> None:
    """The Dask task that has this key. Its client is in `executor._exchange_files`."""
    worker = get_worker()
    # An executor to each job, because closing it is how one job is stopped.
    with contextlib.closing(setup.executor(worker)) as executor, mailbox.opened(key) as client:
        threading.Thread(target=_stop_if_unwanted, args=(worker, key, client, executor), daemon=True).start()
        with contextlib.suppress(mailbox.Abandoned):
            request_files(client, blob_sizes(*job.inputs.values()), executor.blobs)
            client.send(executor.run(job, executor.blobs, client.send))
            supply_files(client, executor.blobs)
            client.receive()  # The mailbox must last until the client has emptied it.


def _stop_if_unwanted(worker: Worker, key: str, client: mailbox.Mailbox, executor: LocalExecutor) -> None:
    """When a client cancels, disconnects or dies, Dask marks its running task but lets it go on."""
    while not client.closed.wait(_WATCH_SECONDS):
        task = worker.state.tasks.get(key)
        if task is None or task.state != "executing" or worker.status in (Status.closing, Status.closed):
            client.closed.set()
            executor.close()
