"""The client's end of a conversation with a task."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from distributed import Client, Future

from modelbuild import MissingBlob
from modelbuild_remote.cluster import mailbox

_SILENCE_SECONDS = 60


class WorkerLost(Exception):
    """The worker died, went silent or lost a file. The job can be tried again."""


def call(client: Client, worker: str, function: Callable[..., Any], *arguments: object) -> Any:
    """Run a coroutine function on a worker, outside the task graph."""
    try:
        return client.run(function, *arguments, workers=[worker], callback_timeout=_SILENCE_SECONDS)[worker]
    except (OSError, KeyError) as error:
        raise WorkerLost(f"the Dask worker {worker} stopped answering") from error


class TaskChannel:
    def __init__(self, client: Client, worker: str, task: Future) -> None:
        self._client = client
        self._worker = worker
        self._task = task

    def send(self, message: object) -> None:
        self._call_until_done(mailbox.deliver, message)

    def receive(self) -> Any:
        return self._call_until_done(mailbox.collect)

    def _call_until_done(self, function: Callable[..., Any], *arguments: object) -> Any:
        while not self._task.done():
            worked, answer = call(self._client, self._worker, function, self._task.key, *arguments)
            if worked:
                return answer
        error = self._task.exception() if self._task.status == "error" else None
        cause = (
            "lost a file" if isinstance(error, MissingBlob) else f"failed: {error or 'it dropped the task'}"
        )
        raise WorkerLost(f"the Dask worker {self._worker} {cause}")
