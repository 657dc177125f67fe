"""Samples from a user's Python function."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError, PythonFile
from modelbuild_data.sample import UNNAMED, Sample, bad_samples

#: A function that yields more than this is taken to be endless.
MOST_YIELDED = 1_000_000


def read_function(file: PythonFile) -> Iterator[Sample]:
    function = file.load()
    try:
        items = function()
        if isinstance(items, Mapping) or not isinstance(items, Iterable):
            raise _not_a_sample(f"the function returned {type(items).__name__}")
        for index, item in enumerate(items):
            if index == MOST_YIELDED:
                raise BuildError(
                    f"the function yields more than {MOST_YIELDED:,} samples",
                    hint="make it stop, for example with `itertools.islice`",
                    code="bad_samples",
                )
            yield _yielded(item)
    except BuildError:
        raise
    except (Exception, SystemExit) as error:
        hint = "fix the function, and list what it reads under `files`"
        raise BuildError(what_it_raised(file, error), hint=hint, code="python_failed") from error


def what_it_raised(file: PythonFile, error: BaseException) -> str:
    """An exception from a user's function, with its line in that file."""
    lines = [
        frame.lineno
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == str(file.path)
    ]
    place = f" at line {lines[-1]}" if lines else ""
    return f"`{file.attribute}` raised {type(error).__name__}{place}: {error}"


def _yielded(item: Any) -> Sample:
    signature = None
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
        signature, item = item
    # TensorFlow's representative datasets yield lists. Only a list of one cannot be bound wrongly.
    if isinstance(item, list | tuple) and len(item) == 1:
        item = item[0]
    if hasattr(item, "__array__"):
        item = {UNNAMED: item}
    if not isinstance(item, Mapping):
        raise _not_a_sample(f"the function yielded {type(item).__name__}, which does not name the inputs")
    return Sample({str(name): _array(name, value) for name, value in item.items()}, signature)


def _array(name: str, value: Any) -> NDArray[Any]:
    array = np.array(value)  # A copy, since the function may fill one buffer again and again.
    if array.dtype.hasobject:
        array = np.array(array.tolist())
    if array.dtype.hasobject:
        raise _not_a_sample(f"`{name}` is {type(value).__name__}, not an array of numbers or strings")
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _not_a_sample(problem: str) -> BuildError:
    return bad_samples(problem, "yield a dict of arrays, by input name, for each sample")
