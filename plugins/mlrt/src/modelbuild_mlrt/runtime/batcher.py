"""Request batching: concurrent calls are joined along their first axis, run once, and split again."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_mlrt import nodes
from modelbuild_mlrt.errors import ExecutionError
from modelbuild_mlrt.runtime import requests, tasks
from modelbuild_mlrt.runtime.futures import Future
from modelbuild_mlrt.runtime.interpreter import Routine, Values
from modelbuild_mlrt.runtime.tensors import to_array
from modelbuild_mlrt.tf_internals import NodeDef

_IDLE_SECONDS = 1.0

Arrays = list[NDArray[Any]]


@dataclass(eq=False)
class _Batch:
    #: The shape of one row of each input. Only requests that agree in this are joined.
    row_shapes: list[tuple[int, ...]]
    captured: Values
    deadline: float
    requests: list[Arrays] = field(default_factory=list)
    rows: int = 0
    outputs: Future[Arrays] = field(default_factory=Future)


class Batcher:
    """The queue of one BatchFunction node. Its threads end when idle, so it needs no closing."""

    def __init__(self, node: NodeDef, routine: Routine) -> None:
        self._name: str = node.name
        self._routine = routine
        self._num_inputs = len(node.attr["Tin"].list.type)
        self._allowed_sizes = sorted(nodes.attribute(node, "allowed_batch_sizes").list.i)
        self._max_rows: int = max(self._allowed_sizes, default=node.attr["max_batch_size"].i)
        self._can_split: bool = nodes.attribute(node, "enable_large_batch_splitting").b
        self._timeout: float = node.attr["batch_timeout_micros"].i / 1e6
        self._max_enqueued: int = nodes.attribute(node, "max_enqueued_batches").i
        self._spare_threads: int = max(1, node.attr["num_batch_threads"].i)
        self._queue: list[_Batch] = []
        self._changed = threading.Condition(threading.Lock())

    def submit(self, operands: Values) -> tasks.Task[Arrays]:
        inputs = [to_array(tensor) for tensor in operands[: self._num_inputs]]
        if any(array.ndim == 0 or len(array) != len(inputs[0]) for array in inputs):
            shapes = ", ".join(str(list(array.shape)) for array in inputs)
            raise ExecutionError(self._name, f"batched inputs must have equal first dimensions, not {shapes}")
        parts = []
        for future, rows in self._enqueue(self._split(inputs), operands[self._num_inputs :]):
            outputs = yield from requests.wait(future)
            parts.append([array[rows] for array in outputs])
        return parts[0] if len(parts) == 1 else _join(parts)

    def _split(self, inputs: Arrays) -> list[Arrays]:
        if (rows := len(inputs[0])) <= self._max_rows:
            return [inputs]
        if not self._can_split:
            raise ExecutionError(self._name, f"{rows} rows are more than max_batch_size, {self._max_rows}")
        starts = range(0, rows, self._max_rows)
        return [[array[start : start + self._max_rows] for array in inputs] for start in starts]

    def _enqueue(self, parts: list[Arrays], captured: Values) -> list[tuple[Future[Arrays], slice]]:
        """For each part, the outputs of its batch and its rows in them."""
        row_shapes = [array.shape[1:] for array in parts[0]]
        places: list[tuple[Future[Arrays], slice]] = []
        with self._changed:
            for inputs in parts:
                batch = self._batch_with_room(row_shapes, len(inputs[0]))
                if batch is None:
                    if len(self._queue) >= self._max_enqueued and not places:
                        reason = f"the queue is full: max_enqueued_batches is {self._max_enqueued}"
                        raise ExecutionError(self._name, reason)
                    batch = _Batch(row_shapes, captured, time.monotonic() + self._timeout)
                    self._queue.append(batch)
                places.append((batch.outputs, slice(batch.rows, batch.rows + len(inputs[0]))))
                batch.requests.append(inputs)
                batch.rows += len(inputs[0])
                if len(batch.requests) == 1 or batch.rows == self._max_rows:
                    self._changed.notify()
                if self._spare_threads:
                    self._spare_threads -= 1
                    tasks.start_thread(self._serve)
        return places

    def _batch_with_room(self, row_shapes: list[tuple[int, ...]], rows: int) -> _Batch | None:
        for batch in self._queue:
            if batch.rows + rows <= self._max_rows and batch.row_shapes == row_shapes:
                return batch
        return None

    def _serve(self) -> None:
        while batch := self._take():
            try:
                batch.outputs.set_result(self._run(batch))
            except BaseException as error:
                batch.outputs.set_exception(error)

    def _take(self) -> _Batch | None:
        """The next batch that is full or overdue, or None if this thread should end."""
        with self._changed:
            while self._queue or self._changed.wait(_IDLE_SECONDS) or self._queue:
                now = time.monotonic()
                for batch in self._queue:
                    if batch.rows == self._max_rows or batch.deadline <= now:
                        self._queue.remove(batch)
                        if self._queue:
                            self._changed.notify()
                        return batch
                if self._queue:
                    self._changed.wait(self._queue[0].deadline - now)
            self._spare_threads += 1
            return None

    def _run(self, batch: _Batch) -> Arrays:
        rows = next((size for size in self._allowed_sizes if size >= batch.rows > 0), batch.rows)
        inputs = _join(batch.requests)
        if rows > batch.rows:
            inputs = _join([inputs, [array[:1].repeat(rows - batch.rows, axis=0) for array in inputs]])
        outputs = [to_array(tensor) for tensor in tasks.run(self._routine([*inputs, *batch.captured]))]
        for array in outputs:
            if array.shape[:1] != (rows,):
                reason = f"a batch of {rows} rows gave an output of shape {list(array.shape)}"
                raise ExecutionError(self._name, reason)
        return outputs


def _join(parts: list[Arrays]) -> Arrays:
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
