"""Roughly how long a call takes, so that a check can make many of a small model and few of a large one."""

from __future__ import annotations

import math
from collections import defaultdict

from modelbuild_formats.dataflow.graph import Flow, Step, Wire
from modelbuild_formats.dataflow.views import few_values

# In multiplications of a matrix product, which are the cheapest.
_PER_OP, _PER_ELEMENT = 30_000, 8
_MOST_TURNS = 10**6


def work(flow: Flow) -> tuple[float, ...]:
    """The coefficients of a polynomial in the length of the unknown dimensions; none if that is unknown."""
    if any(step.role == "opaque" for step in flow.steps):
        return ()
    terms: defaultdict[int, float] = defaultdict(float)
    for step in flow.steps:
        terms[0] += _PER_OP
        if step.bodies:
            turns, power = _turns(step)
            for body in step.bodies:
                for degree, amount in enumerate(work(body)):
                    terms[degree + power] += amount * turns
        elif step.role == "weigh":
            elements, degree = _elements(step.results[0])
            terms[degree] += elements * _products(step)
        elif step.results:
            elements, degree = _elements(step.results[0])
            terms[degree] += elements * _PER_ELEMENT
    return tuple(terms[degree] for degree in range(max(terms, default=0) + 1))


def _elements(wire: Wire) -> tuple[int, int]:
    """The product of the known sizes, and how many are unknown. A reshape can hide a length in the batch."""
    shape = [1, None] if wire.shape is None else list(wire.shape)
    return math.prod(size for size in shape if size is not None), shape[1:].count(None) or shape.count(None)


def _products(step: Step) -> float:
    """How many make up one element of the result."""
    values, weights = step.operands[:2]
    if weights.constant and weights.shape:
        width = step.results[0].shape[-1] if step.results[0].shape else None
        return _elements(weights)[0] / (width or weights.shape[-1] or 1)
    return (values.shape[-1] if values.shape else None) or 1


def _turns(step: Step) -> tuple[int, int]:
    """A loop's limit if it has a constant one; otherwise it is taken to run along an unknown dimension."""
    if step.role != "loop":
        return 1, 0
    wires = [*step.operands, *(wire for inner in step.bodies[0].steps for wire in inner.operands)]
    limits = [count for wire in wires if wire.is_integer and wire.shape == () for count in few_values(wire)]
    limit = max((int(count) for count in limits if 1 < count <= _MOST_TURNS), default=None)
    return (limit, 0) if limit else (1, 1)
