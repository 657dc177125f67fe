"""Control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.looping import GO_ON, Turn, repeat
from modelbuild_onnx_source.translation.refusals import Unsupported
from modelbuild_onnx_source.translation.table import Body, Site, op
from modelbuild_onnx_source.translation.values import INT32, Value


@op("If", limits="unless the condition is constant, both branches give tensors of one rank")
def if_(condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    if condition.is_constant:
        return tuple(then_branch() if condition.number else else_branch())

    shapes: set[str] = set()

    def tensors(branch: Body) -> list[tf.Tensor]:
        results = branch()
        if not all(isinstance(result, Value) for result in results):
            raise Unsupported("gives a sequence or an optional, so it needs a constant condition")
        shapes.add(str([result.shape for result in results]))
        return [result.tensor() for result in results]

    is_true = condition.reshaped([]).tensor()
    chosen = tf.cond(is_true, lambda: tensors(then_branch), lambda: tensors(else_branch))
    results = [Value(tensor) for tensor in tf.nest.flatten(chosen)]
    if len(shapes) == 1:
        return tuple(results)
    # Where the branches' shapes differ, TFLite's converter forgets even the rank.
    return tuple(x.like(tf.reshape(x.stored, sizes.vector(x.shape))) for x in results)


@op("Loop", limits="on XLA, shapes must not change between turns, and stacked outputs need a constant count")
def loop(
    count: Value | None = None, condition: Value | None = None, *state: Any, body: Body, site: Site
) -> tuple[Any, ...]:
    def step(index: Value, carried: Sequence[Any]) -> Turn:
        goes_on, *results = body(index.cast(tf.int64), GO_ON, *carried)
        return Turn(results[: len(state)], results[len(state) :], GO_ON if condition is None else goes_on)

    turns = count.dims()[0] if count else INT32.max
    if isinstance(turns, int):
        turns = max(turns, 0)
    elif sizes.may_be_negative(turns):
        turns = sizes.derived(tf.maximum, turns, 0)
    first = Turn(state, goes_on=condition or GO_ON)
    return tuple(repeat(step, None if turns == INT32.max else turns, first, site.loops))


def item(x: Value, index: Value, axis: int = 0) -> Value:
    """One slice, by a turn's number."""
    return x.without([axis], tf.gather(x.stored, index.tensor(), axis=x.place(axis)))


def reversed_along(x: Value, axis: int) -> Value:
    return x.map(lambda tensor: tf.reverse(tensor, [x.place(axis)]))


@op("Scan", since=9)
def scan(
    *operands: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    site: Site,
) -> tuple[Value, ...]:
    state, scanned = operands[:-num_scan_inputs], list(operands[-num_scan_inputs:])
    axes = scan_input_axes or [0] * num_scan_inputs
    for index, is_backward in enumerate(scan_input_directions):
        scanned[index] = reversed_along(scanned[index], axes[index]) if is_backward else scanned[index]

    def step(index: Value, carried: Sequence[Value]) -> Turn:
        results = body(*carried, *(item(x, index, axis) for x, axis in zip(scanned, axes, strict=True)))
        return Turn(results[: len(state)], results[len(state) :])

    results = repeat(step, scanned[0].shape[axes[0]], Turn(state), site.loops)
    for index, is_backward in enumerate(scan_output_directions, len(state)):
        results[index] = reversed_along(results[index], 0) if is_backward else results[index]
    for index, axis in enumerate(scan_output_axes, len(state)):
        perm = list(range(1, results[index].rank))
        perm.insert(results[index].axis(axis), 0)
        results[index] = results[index].transposed(perm)
    return tuple(results)
