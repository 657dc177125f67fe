"""Tensors that are a simple function of an input, so that a value of theirs tells one of the input's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelbuild_formats.dataflow.graph import Step, Wire
from modelbuild_formats.landmarks import USUAL_LENGTH

#: Takes a result of one op to the operands that give it.
Inverse = Callable[[float], Sequence[float]]

_LONGEST_CHAIN = 12
_LARGEST_CONSTANT = 4096
_FEW = 8


@dataclass(frozen=True)
class View:
    """How a tensor comes from an input, such as by `x / 127.5 - 1`."""

    inverses: tuple[Inverse, ...] = ()
    #: Whether elements were combined into one, and whether they were kept within limits.
    reduced: bool = False
    clamped: bool = False
    #: Whether ops that cannot be undone came after the inverses. These then give only a magnitude.
    blurred: bool = False

    def back(self, value: float) -> list[float]:
        """The input's values at which the tensor has this one."""
        values = [value]
        for inverse in reversed(self.inverses):
            values = [earlier for each in values for earlier in inverse(each)]
        return [each for each in values if math.isfinite(each)]

    def span(self, low: float, high: float) -> tuple[float, float] | None:
        ends = self.back(low) + self.back(high)
        return (min(ends), max(ends)) if len(set(ends)) > 1 else None

    @property
    def is_exact(self) -> bool:
        return not (self.inverses or self.blurred)

    @property
    def distance(self) -> tuple[bool, int]:
        """Where two ways lead from an input to a tensor, the nearer tells more."""
        return self.blurred, len(self.inverses)

    def through(self, step: Step, position: int) -> View:
        """The view of a step's results, given that of its operand at this position."""
        if self.blurred or step.role == "move" or (step.role == "lookup" and position == 0):
            return self
        if step.role == "clamp":
            return replace(self, clamped=True)
        if step.role == "extreme":
            return replace(self, reduced=True)
        inverse = _inverse(step, position)
        if inverse is None or len(self.inverses) == _LONGEST_CHAIN:
            return replace(self, blurred=True)
        reduced = self.reduced or step.role in ("mean", "sum")
        return replace(self, inverses=(*self.inverses, inverse), reduced=reduced)


def few_values(wire: Wire) -> list[float]:
    """A small constant's distinct values, or some that are spread over them."""
    values = np.unique(_values(wire))
    return [float(value) for value in values[:: math.ceil(len(values) / _FEW) or 1]]


def _values(wire: Wire) -> list[float]:
    if (
        wire.constant is None
        or _count(wire) > _LARGEST_CONSTANT
        or not (wire.is_integer or "float" in wire.dtype)
    ):
        return []
    array = wire.constant()
    return [] if array is None else list(array.astype(np.float64).ravel())


def _count(wire: Wire) -> int:
    sizes = enumerate(wire.shape or ())
    return math.prod((USUAL_LENGTH if axis else 1) if size is None else size for axis, size in sizes)


def _inverse(step: Step, position: int) -> Inverse | None:
    match step.role:
        case "negate":
            return lambda y: [-y]
        case "abs":
            return lambda y: [y, -y] if y >= 0 else []
        case "square":
            return lambda y: [math.sqrt(y), -math.sqrt(y)] if y >= 0 else []
        case "sqrt":
            return lambda y: [y * y] if y >= 0 else []
        case "mean":
            return lambda y: [y]
        case "sum":
            terms = max(_count(step.operands[0]) / max(_count(step.results[0]), 1), 1)
            return lambda y: [y / terms]
        case "multiply" if step.operands[0] is step.operands[1]:
            return _inverse(replace(step, role="square"), 0)
        case "add" | "subtract" | "multiply" | "divide" if values := _values(step.operands[1 - position]):
            # A constant for each channel, as in a normalization, counts as its middle one.
            return _arithmetic_inverse(step.role, float(np.median(values)), position)
    return None


def _arithmetic_inverse(role: str, constant: float, position: int) -> Inverse | None:
    if role == "add":
        return lambda y: [y - constant]
    if role == "subtract":
        return lambda y: [constant - y if position else y + constant]
    if not constant:
        return None
    if role == "multiply":
        return lambda y: [y / constant]
    return (lambda y: [constant / y] if y else []) if position else (lambda y: [y * constant])
