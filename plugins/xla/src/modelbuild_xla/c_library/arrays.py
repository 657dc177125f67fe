"""Arrays as generated code sees them: a C expression for the element at any index.

An op that wraps its operand's expression in its own needs no memory and no loop. That fuses the two.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A C expression for each axis.
Index = Sequence[str]
Shape = tuple[int, ...]

#: The C type that each dtype is stored as.
STORED_TYPES = {
    "bool": "uint8_t",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
    "float32": "float",
    "float64": "double",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
}
HALVES = ("float16", "bfloat16")


class Unsupported(Exception):
    """There is no C for this, for the reason given."""


@dataclass(frozen=True)
class Array:
    shape: Shape
    dtype: str
    at: Callable[[Index], str]
    #: How many operations an element takes. With none, it is as cheap to read again as to store.
    work: int = 0
    #: Where its elements lie in row-major order, if they do: a mark that `Code` turns into a pointer.
    buffer: str | None = None
    #: Its value, if that is known while compiling.
    value: NDArray[Any] | None = None

    @classmethod
    def in_buffer(cls, buffer: str, shape: Sequence[int], dtype: str, value: Any = None) -> Array:
        def at(index: Index) -> str:
            return loaded(f"{buffer}[{offset(index, shape)}]", dtype)

        return cls(tuple(shape), dtype, at, buffer=buffer, value=value)

    @classmethod
    def filled(cls, shape: Sequence[int], dtype: str, expression: str) -> Array:
        return cls(tuple(shape), dtype, lambda _: expression)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    def view(self, shape: Sequence[int], source: Callable[[Index], Index]) -> Array:
        """An array whose element at each index is this one's at `source(index)`."""
        return Array(tuple(shape), self.dtype, lambda index: self.at(source(index)), self.work)

    def assign(self, index: Index, expression: str) -> str:
        """The statement that writes one element of its buffer."""
        return f"{self.buffer}[{offset(index, self.shape)}] = {stored(expression, self.dtype)};"


def computed_as(dtype: str) -> str:
    return "float32" if dtype in HALVES else "uint8" if dtype == "bool" else dtype


def c_type(dtype: str) -> str:
    """That of an element's expression."""
    return STORED_TYPES[computed_as(dtype)]


def loaded(expression: str, dtype: str) -> str:
    return f"load_{dtype}({expression})" if dtype in HALVES else expression


def stored(expression: str, dtype: str) -> str:
    return f"store_{dtype}({expression})" if dtype in HALVES else expression


def literal(number: Any, dtype: str) -> str:
    """Exactly this value."""
    if dtype.startswith("complex"):
        part = "float32" if dtype == "complex64" else "float64"
        return f"__builtin_complex({literal(number.real, part)}, {literal(number.imag, part)})"
    if "float" not in dtype:
        return f"(({c_type(dtype)}){int(number):#x}ull)"
    text = float(number).hex().replace("inf", "INFINITY").replace("nan", "NAN")
    return f"(({c_type(dtype)}){text})"


def strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def offset(index: Index, shape: Sequence[int]) -> str:
    return weighted_sum(index, strides(shape))


def weighted_sum(index: Index, factors: Sequence[int]) -> str:
    terms = (f"({each}) * {factor}" for each, factor in zip(index, factors, strict=True) if each != "0")
    return " + ".join(terms) or "0"


def loops(shape: Sequence[int], body: Callable[[Index], str]) -> str:
    """Loops that run the statements of `body` for every index, in row-major order."""
    index = ["0" if size == 1 else f"i{axis}" for axis, size in enumerate(shape)]
    heads = (
        f"for (int64_t {i} = 0; {i} < {size}; {i}++)\n"
        for i, size in zip(index, shape, strict=True)
        if size != 1
    )
    return f"{''.join(heads)}{{ {body(index)} }}"
