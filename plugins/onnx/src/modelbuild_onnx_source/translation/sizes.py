"""Dimensions that are known only when the model runs.

A `Size` is a product such as 12 x batch x length. Products cancel, so reshaping [batch, 8, 4, 4] to
[batch, -1] gives [batch, 128], and what is known ahead of time stays known.
"""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.translation.refusals import UnknownSize


class Symbol:
    """One unknown number, and how to compute it as an int32 scalar."""

    _serials = itertools.count()

    def __init__(self, compute: Callable[[], tf.Tensor], may_be_negative: bool) -> None:
        self.serial = next(self._serials)
        self.may_be_negative = may_be_negative
        self._compute = compute
        self._tensors: dict[tf.Graph, tf.Tensor] = {}

    def tensor(self) -> tf.Tensor:
        # A tensor that was made in a loop's body cannot be used outside it.
        graph = tf.compat.v1.get_default_graph()
        if graph not in self._tensors:
            self._tensors[graph] = self._compute()
        return self._tensors[graph]


@dataclass(frozen=True)
class Size:
    factor: int
    symbols: tuple[Symbol, ...]

    def __mul__(self, other: Dim) -> Dim:
        factor, symbols = _parts(other)
        return _product(self.factor * factor, self.symbols + symbols)

    def __add__(self, other: Dim) -> Dim:
        if other == 0:
            return self
        return derived(operator.add, self, other, signed=may_be_negative(self) or may_be_negative(other))

    def __sub__(self, other: Dim) -> Dim:
        return 0 if self == other else self + other * -1

    def __rsub__(self, other: int) -> Dim:
        return self * -1 + other

    def __floordiv__(self, other: Dim) -> Dim:
        return quotient(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return quotient(other, self)

    __rmul__ = __mul__
    __radd__ = __add__

    def __repr__(self) -> str:
        return "?"


Dim: TypeAlias = int | Size


def unknown(compute: Callable[[], tf.Tensor], signed: bool = False) -> Size:
    return Size(1, (Symbol(compute, signed),))


def derived(function: Callable[..., tf.Tensor], *dims: Dim, signed: bool = False) -> Size:
    return unknown(lambda: function(*map(scalar, dims)), signed)


def may_be_negative(dim: Dim) -> bool:
    factor, symbols = _parts(dim)
    return factor < 0 or any(symbol.may_be_negative for symbol in symbols)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def exact_quotient(whole: Dim, part: Dim) -> Dim | None:
    """None unless `part` is sure to divide `whole`."""
    (factor, symbols), (divisor, cancelled) = _parts(whole), _parts(part)
    if divisor == 0 or factor % divisor or Counter(cancelled) - Counter(symbols):
        return None
    return _product(factor // divisor, (Counter(symbols) - Counter(cancelled)).elements())


def quotient(whole: Dim, part: Dim) -> Dim:
    if isinstance(whole, int) and isinstance(part, int):
        return whole // part
    if (exact := exact_quotient(whole, part)) is not None:
        return exact
    return derived(operator.floordiv, whole, part, signed=may_be_negative(whole) or may_be_negative(part))


def scalar(dim: Dim) -> Any:
    """An int, or an int32 tensor."""
    if isinstance(dim, int):
        return dim
    result, *others = (symbol.tensor() for symbol in dim.symbols)
    for other in others:
        result = result * other
    return result if dim.factor == 1 else result * dim.factor


def vector(dims: Sequence[Dim]) -> tf.Tensor:
    return tf.convert_to_tensor([scalar(dim) for dim in dims], tf.int32)


def is_static(dims: Iterable[Dim]) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def ahead_of_time(*needed: Any) -> AbstractContextManager[Any]:
    """Ops in this block are computed at once if all that they need is known, and else join the graph.

    Wrap their results in `Value`, to use them after the block.
    """
    is_known = not any(map(_is_unknown, needed))
    return tf.init_scope() if is_known else nullcontext()


def static(dims: Iterable[Dim], what: str) -> list[int]:
    """The dimensions as numbers, for an op that cannot do without them."""
    dims = list(dims)
    if not is_static(dims):
        raise UnknownSize(f"needs to know {what} ahead of time")
    return [dim for dim in dims if isinstance(dim, int)]


def _is_unknown(data: Any) -> bool:
    is_dims = isinstance(data, np.ndarray) and data.dtype == object
    return is_dims or isinstance(data, Size) or bool(tf.is_symbolic_tensor(data))


def _parts(dim: Dim) -> tuple[int, tuple[Symbol, ...]]:
    return (dim.factor, dim.symbols) if isinstance(dim, Size) else (int(dim), ())


def _product(factor: int, symbols: Iterable[Symbol]) -> Dim:
    ordered = tuple(sorted(symbols, key=lambda symbol: symbol.serial))
    return Size(factor, ordered) if factor and ordered else factor
