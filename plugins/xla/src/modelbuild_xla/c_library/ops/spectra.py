"""Fourier transforms: an axis at a time, in double precision."""

from __future__ import annotations

import numpy as np

from modelbuild_xla.c_library.arrays import Array, Index, loops, offset
from modelbuild_xla.c_library.code import Code
from modelbuild_xla.c_library.ops.elementwise import converted, mapped
from modelbuild_xla.c_library.ops.layout import sliced, transposed
from modelbuild_xla.c_library.translator import Rule, Translator, dtype_of, shape_of
from modelbuild_xla.jaxlib_api import Operation, stablehlo

_COMPLEX = "complex128"


def _fft(translator: Translator, op: Operation, array: Array) -> Array:
    kind, code, shape = (
        stablehlo.FftTypeAttr(op.attributes["fft_type"]).value,
        translator.code,
        shape_of(op.result),
    )
    if 0 in shape or not array.size:
        return Array.filled(shape, dtype_of(op.result), "0")
    array, last = converted(array, _COMPLEX), len(shape) - 1
    for axis in range(len(shape) - len(op.attributes["fft_length"]), len(shape)):
        if kind == "IRFFT" and axis == last:
            array = _mirrored(code.stored(array), shape[last])
        array = _along(code, array, axis, is_inverse=kind.startswith("I"))
    return converted(sliced(array, [0] * len(shape), shape), dtype_of(op.result))


def _mirrored(half: Array, length: int) -> Array:
    """The whole spectrum of real values, from its first half."""

    def at(index: Index) -> str:
        *row, k = index
        return f"(2 * ({k}) <= {length} ? {half.at(index)} : conj({half.at([*row, f'{length} - ({k})'])}))"

    return Array((*half.shape[:-1], length), _COMPLEX, at, work=1)


def _along(code: Code, array: Array, axis: int, *, is_inverse: bool) -> Array:
    length, swap = array.shape[axis], list(range(len(array.shape)))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    rows = code.stored(transposed(code, array, swap))
    roots = code.stored(
        code.constant(np.exp((2j if is_inverse else -2j) * np.pi * np.arange(length) / length))
    )
    result = code.scratch(rows.shape, _COMPLEX)

    def call(row: Index) -> str:
        start = offset([*row, "0"], rows.shape)
        return f"fourier({length}, 1, {rows.buffer} + {start}, {result.buffer} + {start}, {roots.buffer});"

    code.statement(loops(rows.shape[:-1], call))
    scaled = mapped([result], _COMPLEX, f"{{}} / {length}".format) if is_inverse else result
    return transposed(code, scaled, swap)


RULES: dict[str, Rule] = {"fft": _fft}
