"""A graph reduced to what each op does with the values that reach it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

#: What an op does with its operands, which are in the order given here.
Role = Literal[
    "move",  # Passes their elements on unchanged, as reshape, cast, concat and select do.
    "add",
    "subtract",
    "multiply",
    "divide",
    "negate",
    "abs",
    "square",
    "sqrt",
    "extreme",  # Reduces to the greatest or least element.
    "mean",
    "sum",
    "compare",
    "clamp",  # Changes course at its constant operands, as minimum, clip and modulo do.
    "weigh",  # (values, weights): a matrix product or a convolution.
    "saturate",  # Gives many large values one result, as tanh does.
    "choose",  # Gives the position of the greatest or least element.
    "sort",  # Gives items in the order of their scores, as top-k and non-maximum suppression do.
    "lookup",  # (table, indices), or (indices,). `extent` is the table's rows.
    "find",  # (keys,): looks them up in a hash table, whose own keys are `constants`.
    "scatter",  # (indices, ...) that must not repeat. `extent` is the shape that they index.
    "segment",  # (ids, ...) that must be sorted.
    "shape",
    "read",  # Reads a variable.
    "branch",  # (selector, *arguments), with a body for each case.
    "loop",  # (*variables), with the bodies (condition, step).
    "opaque",  # Runs a program of its own, which cannot be read.
    "other",
]


@dataclass(frozen=True, eq=False)
class Wire:
    """A tensor."""

    #: NumPy's name for its type, or any other word.
    dtype: str
    shape: Sequence[int | None] | None
    #: Gives its value, if it is a constant.
    constant: Callable[[], NDArray[Any] | None] | None = None

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint"))


@dataclass(frozen=True)
class Step:
    """An op."""

    role: Role
    operands: Sequence[Wire]
    results: Sequence[Wire]
    #: Its further inputs, which give sizes, axes or positions.
    sizes: Sequence[Wire] = ()
    #: Values that the op has built in, such as the 0 and 6 of a ReLU6.
    constants: Sequence[Any] = ()
    extent: Sequence[int | None] = ()
    bodies: Sequence[Flow] = ()


@dataclass(frozen=True)
class Flow:
    """A signature or a function, with each step after those that it needs."""

    arguments: Sequence[Wire]
    steps: Sequence[Step]
    results: Sequence[Wire]
