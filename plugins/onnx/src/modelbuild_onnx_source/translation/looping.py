"""The loop behind Loop, Scan and the recurrent ops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Unsupported
from modelbuild_onnx_source.translation.sizes import Dim
from modelbuild_onnx_source.translation.table import Loops
from modelbuild_onnx_source.translation.values import Value, constant

_MOST_UNROLLED_TURNS = 4096
GO_ON = constant(True, tf.bool)


@dataclass(frozen=True)
class Turn:
    """What one turn gives."""

    state: Sequence[Any]
    #: Values to stack, one from each turn.
    items: Sequence[Value] = ()
    goes_on: Value = GO_ON


#: Takes the turn's number, as an int32 scalar, and the state.
Step = Callable[[Value, Sequence[Any]], Turn]


def repeat(step: Step, count: Dim | None, first: Turn, loops: Loops) -> list[Any]:
    """Take turns until there have been `count`, or one says to stop. Gives the state, then the stacks."""
    has_sequences = any(isinstance(value, list) for value in first.state)
    if count == 1 or loops.unroll or has_sequences:
        if results := _unrolled(step, count, first):
            return results
        if has_sequences:
            raise Unsupported("carries a sequence, so it needs to know its number of turns ahead of time")
    return _looped(step, count, first, loops)


def _unrolled(step: Step, count: Dim | None, turn: Turn) -> list[Any] | None:
    if isinstance(count, sizes.Size) or (count or 0) > _MOST_UNROLLED_TURNS:
        return None
    taken: list[Sequence[Value]] = []
    for index in range(_MOST_UNROLLED_TURNS + 1):
        if index == count or (turn.goes_on.is_constant and not turn.goes_on.number):
            stacks = [
                Value(tf.stack([item.tensor() for item in items])) for items in zip(*taken, strict=True)
            ]
            return [*turn.state, *stacks] if taken else None
        if not turn.goes_on.is_constant:
            break
        turn = step(constant(index, tf.int32), turn.state)
        taken.append(turn.items)
    return None


def _rehearse(step: Step, state: Sequence[Value]) -> tuple[list[tf.TensorShape], Turn]:
    """Trace turns aside until the state's shapes hold for all of them. Gives those, and the last turn."""
    shapes, turns = [value.tensor().shape for value in state], []

    def rehearsal(index: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
        turns.append(step(Value(index), [Value(tensor) for tensor in tensors]))
        if any(isinstance(value, list) for value in turns[-1].items):
            raise Unsupported("is not supported with sequences to stack")
        return [value.tensor() for value in turns[-1].state]

    while True:
        specs = map(tf.TensorSpec, shapes, (value.dtype for value in state))
        traced = tf.function(rehearsal, autograph=False).get_concrete_function(
            tf.TensorSpec([], tf.int32), *specs
        )
        pairs = zip(shapes, traced.outputs, strict=True)
        loosened = [shape.most_specific_compatible_shape(tensor.shape) for shape, tensor in pairs]
        if any(shape.rank is None for shape in loosened):
            raise Unsupported("is not supported with a value whose rank changes between turns")
        if all(old.as_list() == new.as_list() for old, new in zip(shapes, loosened, strict=True)):
            return shapes, turns[-1]
        shapes = loosened


class _ListStack:
    """For a loop whose number of turns is known as it starts."""

    invariant = tf.TensorShape(None)

    def __init__(self, item: Value, count: Dim) -> None:
        self._shape = [count, *_known(item)]
        self.start = tf.TensorArray(item.dtype, sizes.scalar(count), element_shape=_known(item))

    def add(self, stack: Any, index: tf.Tensor, item: tf.Tensor) -> Any:
        return stack.write(index, item)

    def finish(self, stack: Any, turns: tf.Tensor) -> Value:
        result = Value(stack.stack())
        result.learn(self._shape)
        return result


class _GrowingStack:
    """The elements so far, and the shape of the last item."""

    invariant = (tf.TensorShape([None]), tf.TensorShape([None]))

    def __init__(self, item: Value, count: Dim | None) -> None:
        self._shape = [count, *_known(item)]
        self.start = (tf.zeros([0], item.dtype), tf.constant([dim or 0 for dim in _known(item)], tf.int32))
        self.invariant = (tf.TensorShape([None]), tf.TensorShape([item.rank]))

    def add(self, stack: Any, index: tf.Tensor, item: tf.Tensor) -> Any:
        return tf.concat([stack[0], tf.reshape(item, [-1])], 0), tf.shape(item)

    def finish(self, stack: Any, turns: tf.Tensor) -> Value:
        dims = [stack[1][axis] if dim is None else dim for axis, dim in enumerate(self._shape[1:])]
        result = Value(tf.reshape(stack[0], [turns, *dims]))
        result.learn(self._shape)
        return result


def _known(value: Value) -> list[int | None]:
    return [dim if isinstance(dim, int) else None for dim in value.shape]


def _looped(step: Step, count: Dim | None, first: Turn, loops: Loops) -> list[Any]:
    shapes, sample = _rehearse(step, first.state)
    never_stops = all(turn.goes_on.is_constant and turn.goes_on.number for turn in (first, sample))
    if never_stops and count is None:
        raise Unsupported("never ends")
    turns = count if never_stops else None
    stackers = [
        _ListStack(item, turns)
        if turns is not None and (sizes.is_static(item.shape) or not loops.static_lists)
        else _GrowingStack(item, turns)
        for item in sample.items
    ]

    def condition(index: tf.Tensor, goes_on: tf.Tensor, *_: Any) -> tf.Tensor:
        if count is None:
            return goes_on
        return index < sizes.scalar(count) if never_stops else goes_on & (index < sizes.scalar(count))

    def body(index: tf.Tensor, _: tf.Tensor, state: list[tf.Tensor], stacks: list[Any]) -> tuple[Any, ...]:
        turn = step(Value(index), [Value(tensor) for tensor in state])
        triples = zip(stackers, stacks, turn.items, strict=True)
        stacks = [stacker.add(stack, index, item.tensor()) for stacker, stack, item in triples]
        return index + 1, turn.goes_on.reshaped([]).tensor(), [value.tensor() for value in turn.state], stacks

    start = [value.tensor() for value in first.state], [stacker.start for stacker in stackers]
    scalar = tf.TensorShape([])
    taken, _, state, stacks = tf.while_loop(
        condition,
        body,
        (tf.constant(0), first.goes_on.reshaped([]).tensor(), *start),
        shape_invariants=(scalar, scalar, shapes, [stacker.invariant for stacker in stackers]),
        parallel_iterations=1,
    )
    finished = itertools.starmap(
        lambda stacker, stack: stacker.finish(stack, taken), zip(stackers, stacks, strict=True)
    )
    return [*map(Value, state), *finished]
