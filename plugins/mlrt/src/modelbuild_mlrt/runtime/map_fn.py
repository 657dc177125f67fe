"""The loop whose iterations are independent."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_mlrt import tf_internals
from modelbuild_mlrt.errors import ExecutionError
from modelbuild_mlrt.options import TINY_STEP
from modelbuild_mlrt.runtime import tasks
from modelbuild_mlrt.runtime.interpreter import Routine, Values
from modelbuild_mlrt.runtime.tensors import to_array


def map_fn(name: str, body: Routine, count: int, lists: Values, invariants: Values) -> tasks.Task[Values]:
    """Set element `i` of each list to the matching result of `body(i, *invariants)`."""
    if count < 1:
        return lists

    def iterate(indices: range) -> tasks.Task[list[Values]]:
        rows = []
        for index in indices:
            rows.append((yield from body([np.array(index, np.int32), *invariants])))
        return rows

    start = time.perf_counter_ns()
    rows = yield from iterate(range(1))
    # A shorter iteration is mostly Python, which threads would only take turns at.
    threads = tasks.THREADS if time.perf_counter_ns() - start > TINY_STEP else 1
    size = max(1, -(-(count - 1) // threads))
    others = [
        tasks.spawn(iterate(range(count)[first : first + size])) for first in range(1 + size, count, size)
    ]
    rows += yield from iterate(range(count)[1 : 1 + size])
    for chunk in others:
        rows += yield from tasks.wait(chunk)
    return [_fill(name, empty, column) for empty, column in zip(lists, zip(*rows, strict=True), strict=True)]


def _fill(name: str, tensor_list: Any, elements: Values) -> Any:
    """Write all elements at once: each TensorListSetItem would copy the list."""
    arrays = [to_array(element) for element in elements]
    if len({array.shape for array in arrays}) > 1:
        raise ExecutionError(name, "the iterations gave elements of different shapes")
    stacked = np.stack(arrays)
    inputs = [tensor_list, stacked, np.arange(len(arrays), dtype=np.int32)]
    attributes = ("element_dtype", tf.as_dtype(stacked.dtype).as_datatype_enum)
    return tf_internals.execute("TensorListScatterIntoExistingList", inputs, attributes, 1)[0]
