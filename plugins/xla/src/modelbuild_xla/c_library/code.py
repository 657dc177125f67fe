"""The C code of one library as it is being written, and the memory that it uses.

Statements name buffers by marks, such as `@7@`. Once all are written, each buffer's lifetime is known, and
buffers that are never in use together get the same memory.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from modelbuild_xla.c_library.arrays import STORED_TYPES, Array, Index, literal, loops

ALIGNMENT = 64
_MARK = re.compile(r"@(\d+)@")


@dataclass
class _Buffer:
    dtype: str
    nbytes: int
    #: A C expression for its address, once that is known.
    address: str = ""
    #: A constant's value.
    value: NDArray[Any] | None = None
    #: Whether no call changes it.
    is_fixed: bool = False
    #: The first and last statements that use it.
    start: float = math.inf
    end: float = -math.inf


class Code:
    def __init__(self) -> None:
        #: Statements that run once, when a model is created: whatever follows from constants alone.
        self.setup: list[str] = []
        #: Those of the function that is being written.
        self.statements: list[str] = []
        self._buffers: list[_Buffer] = []
        self._kernels: dict[str, str] = {}
        self._prepared: dict[tuple[str, str], str] = {}
        self._count = 0

    # Buffers

    def scratch(self, shape: Sequence[int], dtype: str) -> Array:
        """Memory to write to, which is kept from the first statement that names it to the last."""
        return self._array(shape, dtype)

    def variable(self, shape: Sequence[int], dtype: str) -> Array:
        """Memory that is kept from call to call."""
        return self._array(shape, dtype, start=-math.inf, end=math.inf)

    def argument(self, name: str, shape: Sequence[int], dtype: str) -> Array:
        return self._array(shape, dtype, address=name)

    def constant(self, value: NDArray[Any]) -> Array:
        dtype = value.dtype.name
        if value.size == 1 or (value.size and not any(value.strides)):
            return Array.filled(value.shape, dtype, literal(value.flat[0], dtype))
        return self._array(value.shape, dtype, value=value, is_fixed=True)

    def _array(self, shape: Sequence[int], dtype: str, **facts: Any) -> Array:
        self._buffers.append(_Buffer(dtype, math.prod(shape) * np.dtype(dtype).itemsize, **facts))
        return Array.in_buffer(f"@{len(self._buffers) - 1}@", shape, dtype, facts.get("value"))

    # Computing arrays

    def stored(self, array: Array) -> Array:
        """The array in a buffer, which must not be written to."""
        if array.buffer:
            return array
        reading = loops(array.shape, array.at)
        if not all(buffer.is_fixed for buffer in self._named_in(reading)):
            return self.copy(array)
        if (key := (array.dtype, reading)) not in self._prepared:
            target = self._array(array.shape, array.dtype, is_fixed=True, start=-math.inf, end=math.inf)
            with self.writing_to(self.setup):
                self.write(target, array)
            self._prepared[key] = str(target.buffer)
        return Array.in_buffer(self._prepared[key], array.shape, array.dtype)

    def cheap(self, array: Array) -> Array:
        """The array in a form whose elements can be read many times."""
        return self.stored(array) if array.work else array

    def copy(self, array: Array) -> Array:
        target = self.scratch(array.shape, array.dtype)
        self.write(target, array)
        return target

    def write(self, target: Array, array: Array, place: Callable[[Index], Index] | None = None) -> None:
        """Put the array's elements in another's buffer: each at `place(index)`, or else at its own index."""
        if array.buffer and not place:
            self.statement(f"memmove({target.buffer}, {array.buffer}, {array.nbytes});")
        else:
            self.kernel(loops(array.shape, lambda i: target.assign(place(i) if place else i, array.at(i))))

    def replace(self, targets: Sequence[Array], arrays: Sequence[Array]) -> None:
        """Write to several buffers as if at once, although the arrays may be computed from them."""
        written = {target.buffer for target in targets}
        pairs = [
            (target, self.copy(array) if array.buffer in written else self.stored(array))
            for target, array in zip(targets, arrays, strict=True)
            if array.buffer != target.buffer
        ]
        for target, array in pairs:
            self.write(target, array)

    # Statements

    def kernel(self, body: str) -> None:
        """Run statements in a function of their own, which tells the compiler that no buffers overlap."""
        names = {number: f"b{at}" for at, number in enumerate(dict.fromkeys(_MARK.findall(body)))}
        parameters = (
            f"{STORED_TYPES[self._buffers[int(number)].dtype]} *restrict {name}"
            for number, name in names.items()
        )
        text = f"({', '.join(parameters)}) {{\n{_MARK.sub(lambda mark: names[mark[1]], body)}\n}}\n"
        name = self._kernels.setdefault(text, f"kernel{len(self._kernels)}")
        self.statement(f"{name}({', '.join(f'@{number}@' for number in names)});")

    def statement(self, text: str) -> None:
        self._count += 1
        self.statements.append(text)
        for buffer in self._named_in(text):
            buffer.start, buffer.end = min(buffer.start, self._count), max(buffer.end, self._count)

    @contextmanager
    def writing_to(self, statements: list[str]) -> Iterator[None]:
        outer, self.statements = self.statements, statements
        yield
        self.statements = outer

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """A loop, which runs until a `break`. What it reads from outside must last until its end."""
        self.statement("for (;;) {")
        start = self._count
        yield
        self.statement("}")
        for buffer in self._buffers:
            if buffer.start < start < buffer.end:
                buffer.end = max(buffer.end, self._count)

    def _named_in(self, text: str) -> list[_Buffer]:
        return [self._buffers[int(number)] for number in _MARK.findall(text)]

    # Finishing

    def place_constants(self, file: BinaryIO) -> None:
        """Write the constants that are used to the file that becomes `constants`. Equal ones are one."""
        places: dict[bytes, int] = {}
        for buffer in self._buffers:
            if buffer.value is not None and buffer.start <= buffer.end:
                data = buffer.value.tobytes()
                if (digest := hashlib.sha256(data).digest()) not in places:
                    places[digest] = file.tell()
                    file.write(data + bytes(-len(data) % ALIGNMENT))
                buffer.address = f"constants + {places[digest]}"

    def place_buffers(self) -> int:
        """Give each other buffer the first gap in `memory` that fits it, and return the size of that."""
        unplaced = (each for each in self._buffers if not each.address and each.start <= each.end)
        taken: list[tuple[int, int, float]] = []
        total = ALIGNMENT
        for buffer in sorted(unplaced, key=lambda each: each.start):
            taken = sorted(entry for entry in taken if entry[2] >= buffer.start)
            size, place = buffer.nbytes + -buffer.nbytes % ALIGNMENT, 0
            for first, last, _ in taken:
                if place + size <= first:
                    break
                place = max(place, last)
            taken.append((place, place + size, buffer.end))
            buffer.address, total = f"memory + {place}", max(total, place + size)
        return total

    def kernels(self) -> str:
        return "\n".join(f"KERNEL void {name}{text}" for text, name in self._kernels.items())

    def text(self, statements: Sequence[str]) -> str:
        """Once the buffers are placed: the statements, with pointers for their marks."""

        def pointer(mark: re.Match[str]) -> str:
            buffer = self._buffers[int(mark[1])]
            return f"(({STORED_TYPES[buffer.dtype]} *)({buffer.address}))"

        return "".join(f"  {_MARK.sub(pointer, statement)}\n" for statement in statements)
