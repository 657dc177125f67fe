"""The GPU takes tensors of at most four axes. UpSampling2D, GroupNormalization and shuffles use more.

Neighbouring axes that an op treats alike are merged, and the reshapes around it then cancel.

before: MEAN(x [1, 8, 8, 2, 4], axes 1, 2, 4)
after:  MEAN(x [1, 64, 2, 4], axes 1, 3)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from modelbuild_formats import Repair, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.flatbuffer.compaction import drop_unused_ops
from modelbuild_tflite.flatbuffer.replacement import Replacement, static_ops
from modelbuild_tflite.gpu.rules import ELEMENTWISE, MOST_AXES, REDUCTIONS

Shapes = list[list[int]]

_RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")


class GpuRank(Repair[Model, Replacement]):
    name = "gpu_rank"

    def find(self, model: Model) -> list[Replacement]:
        return [new for new in static_ops(model) if new.op_name in _REWRITES and _is_deep(new)]

    def rewrite(self, model: Model, places: Sequence[Replacement]) -> str | None:
        done = [new.node_name for new in places if _REWRITES[new.op_name](new)]
        if not done:
            return None
        _join_reshapes(model)
        return f"wrote {listed(done, 4)} with at most {MOST_AXES} axes, as the GPU needs"


def _is_deep(new: Replacement) -> bool:
    return any(len(new.shape(index)) > MOST_AXES for index in new.old.inputs + new.old.outputs if index >= 0)


def _merged(shapes: Shapes, can_merge: Callable[[Shapes, int], bool]) -> Shapes | None:
    """Merge an axis with the next, in shapes of one rank, until they fit. The first is the largest."""
    while len(shapes[0]) > MOST_AXES:
        if not (axes := [axis for axis in range(len(shapes[0]) - 1) if can_merge(shapes, axis)]):
            return None
        axis = _cheapest(axes, shapes[0])
        shapes = [_merge(shape, axis) for shape in shapes]
    return shapes


def _cheapest(axes: Sequence[int], shape: Sequence[int]) -> int:
    """The GPU lays out the batch and the channels in ways of their own, so those are merged last."""
    return min(axes, key=lambda axis: (axis == 0, axis == len(shape) - 2, shape[axis] * shape[axis + 1]))


def _merge(shape: Sequence[int], axis: int) -> list[int]:
    return [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]]


def _is_whole_or_one(shapes: Shapes, axis: int) -> bool:
    sizes = [shape[axis] * shape[axis + 1] for shape in shapes]
    return set(sizes) <= {1, sizes[0]}


def _repeat(new: Replacement, operands: Sequence[int], shape: Sequence[int], options: Any) -> bool:
    """Finish with the old op on new operands. A float op's version only told of its rank."""
    (result,) = new.old.outputs
    version = 1 if new.dtype(operands[0]) == "float32" else flatbuffer.op_version(new.model, new.old)
    new.add(new.op_name, operands, options, like=result, shape=shape, version=version)
    new.finish()
    return True


def _elementwise(new: Replacement) -> bool:
    result = new.shape(new.old.outputs[0])
    aligned = [[1] * (len(result) - len(new.shape(each))) + new.shape(each) for each in new.old.inputs]
    if not (shapes := _merged([result, *aligned], _is_whole_or_one)):
        return False
    operands = [
        new.reshaped(each, shape) if new.shape(each) else each
        for each, shape in zip(new.old.inputs, shapes[1:], strict=True)
    ]
    return _repeat(new, operands, shapes[0], new.old.builtinOptions)


def _reduction(new: Replacement) -> bool:
    x, shape = new.old.inputs[0], new.shape(new.old.inputs[0])
    if (axes := new.values(new.old.inputs[1])) is None:
        return False
    kept = [1 if axis in axes % len(shape) else size for axis, size in enumerate(shape)]
    if not (shapes := _merged([shape, kept], _is_whole_or_one)):
        return False
    reduced = [axis for axis in range(MOST_AXES) if shapes[0][axis] != shapes[1][axis]]
    operands = [new.reshaped(x, shapes[0]), new.constant(reduced)]
    return bool(reduced) and _repeat(new, operands, shapes[1], schema.ReducerOptionsT(True))


def _tile(new: Replacement) -> bool:
    def can_merge(shapes: Shapes, axis: int) -> bool:
        after, before = shapes
        return before[axis] == 1 or before[axis + 1] == after[axis + 1]

    x = new.old.inputs[0]
    if not (shapes := _merged([new.shape(new.old.outputs[0]), new.shape(x)], can_merge)):
        return False
    multiples = [after // max(before, 1) for after, before in zip(*shapes, strict=True)]
    return _repeat(new, [new.reshaped(x, shapes[1]), new.constant(multiples)], shapes[0], None)


def _transpose(new: Replacement) -> bool:
    x, shape = new.old.inputs[0], new.shape(new.old.inputs[0])
    if (stored := new.values(new.old.inputs[1])) is None:
        return False
    order = flatbuffer.indices(stored % len(shape))
    while len(shape) > MOST_AXES:
        # An axis of size 1 can join either neighbour, wherever that goes.
        pairs = range(len(shape) - 1)
        axes = [a for a in pairs if 1 in shape[a : a + 2] or order.index(a) + 1 == order.index(a + 1)]
        if not axes:
            return False
        axis = _cheapest(axes, shape)
        gone = axis if shape[axis] == 1 else axis + 1
        shape, order = _merge(shape, axis), [each - (each > gone) for each in order if each != gone]
    return _repeat(new, [new.reshaped(x, shape), new.constant(order)], [shape[each] for each in order], None)


def _join_reshapes(model: Model) -> None:
    origins: dict[tuple[int, int], int] = {}
    for new in static_ops(model):
        if new.op_name in _RESHAPES:
            x, (result,) = new.old.inputs[0], new.old.outputs
            origin = origins[id(new.subgraph), result] = origins.get((id(new.subgraph), x), x)
            if origin != x:
                new.add("RESHAPE", [origin, new.constant(new.shape(result))], like=result)
                new.finish()
    for subgraph in model.subgraphs:
        drop_unused_ops(subgraph)


_REWRITES: dict[str, Callable[[Replacement], bool]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduction),
    "TILE": _tile,
    "TRANSPOSE": _transpose,
}
