"""What BUILD.yaml can say about where samples come from."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import ClassVar

from modelbuild import File, PythonFile, UsageError, option
from modelbuild_data.preprocessing import Preprocessing

MOST_RANDOM_SAMPLES = 100_000


@dataclass(frozen=True)
class SampleSource:
    """Where samples come from: a file or folder, a Python function, or a seeded generator."""

    shorthand: ClassVar[str] = "path"

    path: File | None = option(None, "An .npz, an .npy, a CSV file, or a folder of images or audio clips.")
    python: PythonFile | None = option(None, "`file.py:function`, which yields a dict for each sample.")
    files: tuple[File, ...] = option((), "The files and folders that the function reads.")
    random: int | None = option(None, "Make up this many seeded random samples.")
    range: tuple[float, float] | None = option(None, "The least and greatest value of random samples.")
    signature: str | None = option(None, "The signature that the samples are for; by default all that fit.")
    label_column: str | int | None = option(
        None, "A table's column of labels: its name, or its position from 0; -1 is the last."
    )
    columns: tuple[str | int, ...] = option(
        (), "A table's columns that fill the input, in order; by default all those of numbers."
    )
    env: tuple[str, ...] = option((), "The environment variables that the function reads.")
    tools: tuple[str, ...] = option((), "The distributions and programs that the function uses.")

    def __post_init__(self) -> None:
        if sum(form is not None for form in (self.path, self.python, self.random)) != 1:
            raise UsageError(
                "samples need exactly one of `path`, `python` and `random`",
                hint="write `samples.npz`, `{python: data.py:samples}` or `{random: 100}`",
            )
        if self.random is not None and not 0 < self.random <= MOST_RANDOM_SAMPLES:
            raise UsageError(f"`random` is {self.random}", hint=f"ask for 1 to {MOST_RANDOM_SAMPLES} samples")
        if self.range and (self.random is None or not -math.inf < self.range[0] < self.range[1] < math.inf):
            raise UsageError(
                "`range` is the least and the greatest value of `random` samples",
                hint="write, for example, `{random: 100, range: [0, 255]}`",
            )
        if self.path is None and (self.columns or self.label_column is not None):
            raise UsageError("`label_column` and `columns` are for a table", hint="name one under `path`")
        if self.python and self.python.attribute is None:
            raise UsageError("`python` names a file but no function in it", hint="write `data.py:samples`")
        if self.files or self.env or self.tools:
            self._hand_to_function()

    def _hand_to_function(self) -> None:
        """As the function's own data, `files` keep their place beside it in a stage's snapshot."""
        if (function := self.python) is None:
            raise UsageError(
                "`files`, `env` and `tools` list what a `python` function uses", hint="remove them"
            )
        whole = dataclasses.replace(
            function,
            data=function.data + self.files,
            env=function.env + self.env,
            tools=function.tools + self.tools,
        )
        for name, value in {"python": whole, "files": (), "env": (), "tools": ()}.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class DecodedSource(SampleSource):
    """Samples that a stage gets as an input, from `data.decode`."""

    preprocessing: Preprocessing = dataclasses.field(default_factory=Preprocessing)

    def __post_init__(self) -> None:
        pass
