"""An op that the target's `min_runtime` lacks, or gets wrong, is written with ops that it gets right.

before: MUL(a [2, 3, 4, 5, 6], b [2, 1, 4, 1, 6]), which aborts runtime 2.14
after:  MUL(a, BROADCAST_TO(b, [2, 3, 4, 5, 6]))
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelbuild_formats import Repair, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite import kernel_history as history
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.kernel_history import Use, shape_of
from modelbuild_tflite.op_versions import Release

#: The float ops that need a later version than 1, with any of their options.
_FLOAT_VERSIONS = {"DIV": 2, "FULLY_CONNECTED": 6, "TRANSPOSE_CONV": 4}


@dataclass(frozen=True)
class OldRuntime(Repair[Model, Use]):
    name = "old_runtime"

    oldest: Release
    may_use_floats: bool

    def find(self, model: Model) -> list[Use]:
        return [use for use in history.uses(model) if self._rewrites(use)]

    def rewrite(self, model: Model, uses: Sequence[Use]) -> str | None:
        done = []
        for use in uses:
            for rewrite, how in self._rewrites(use):
                ops = _Ops(use)
                if rewrite(use, ops):
                    place = use.subgraph.operators.index(use.op)
                    use.subgraph.operators[place : place + 1] = [*ops.before, use.op, *ops.after]
                    done.append(f"{use.name} {how}")
        return f"wrote {listed(done, form='{}')}, for runtime {self.oldest}" if done else None

    def _rewrites(self, use: Use) -> list[_Rewrite]:
        lacking = {each.feature for each in history.requirements(use) if each.release > self.oldest}
        wanted = dict.fromkeys(rewrite for feature, rewrite in _REWRITES.items() if feature in lacking)
        return [rewrite for rewrite in wanted if self.may_use_floats or rewrite is not _IN_FLOAT]


class _Ops:
    """The ops that go around one op."""

    def __init__(self, use: Use) -> None:
        self.before: list[Any] = []
        self.after: list[Any] = []
        self._model, self._subgraph = use.model, use.subgraph

    def tensor(self, like: int, shape: Sequence[int] | None = None, dtype: str | None = None) -> int:
        old = self._subgraph.tensors[like]
        scales = None if dtype else copy.copy(old.quantization)
        name = flatbuffer.tensor_name(old)
        index = flatbuffer.add_tensor(
            self._subgraph, old, dtype or flatbuffer.dtype_name(old), name, 0, scales
        )
        if shape is not None:
            new = self._subgraph.tensors[index]
            new.shape, new.shapeSignature = [abs(size) for size in shape], list(shape)
        return index

    def numbers(self, values: Sequence[int]) -> int:
        return flatbuffer.add_constant(self._model, self._subgraph, np.array(values, np.int32), "old_runtime")

    def first(self, name: str, version: int, inputs: list[int], output: int, options: Any = None) -> int:
        self.before.append(flatbuffer.new_op(self._model, name, version, inputs, [output], options))
        return output

    def last(self, name: str, version: int, inputs: list[int], output: int) -> None:
        self.after.append(flatbuffer.new_op(self._model, name, version, inputs, [output]))

    def shape(self, index: int) -> int:
        """A tensor that holds another's shape."""
        shape = shape_of(self._subgraph.tensors[index])
        if -1 not in shape:
            return self.numbers(shape)
        options = schema.ShapeOptionsT(schema.TensorType.INT32)
        return self.first("SHAPE", 1, [index], self.tensor(index, [len(shape)], "int32"), options)


def _broadcast_first(use: Use, ops: _Ops) -> bool:
    whole = shape_of(use.subgraph.tensors[use.op.outputs[0]])
    shape = ops.shape(use.op.inputs[0] if -1 in whole else use.op.outputs[0])
    for index in use.op.inputs[1:] if -1 in whole else ():
        shape = ops.first("BROADCAST_ARGS", 1, [shape, ops.shape(index)], ops.tensor(shape, [len(whole)]))
    for place, index in enumerate(use.op.inputs):
        tensor = use.subgraph.tensors[index]
        if shape_of(tensor) != whole:
            version = 3 if flatbuffer.is_quantized(tensor) else 2
            use.op.inputs[place] = ops.first(
                "BROADCAST_TO", version, [index, shape], ops.tensor(index, whole)
            )
    return True


def _as_rows(use: Use, ops: _Ops) -> bool:
    """For the ops that work along the last axis."""
    x, result = use.op.inputs[0], use.op.outputs[0]
    before, after = (shape_of(use.subgraph.tensors[index]) for index in (x, result))
    if "SLICE" in use.name or -1 in (before[-1], after[-1]) or after.count(-1) > 1:
        return False
    width = shape_of(use.inputs[1])[1] if use.name == "FULLY_CONNECTED" else before[-1]
    rows = -1 if -1 in after else int(np.prod(after[:-1]))
    use.op.inputs[0] = ops.first("RESHAPE", 1, [x, ops.numbers([-1, width])], ops.tensor(x, [rows, width]))
    use.op.outputs[0] = ops.tensor(result, [rows, after[-1]])
    ops.last("RESHAPE", 1, [use.op.outputs[0], ops.numbers(after)], result)
    return True


def _axis_by_axis(use: Use, ops: _Ops) -> bool:
    if not (axes := flatbuffer.indices(flatbuffer.constant(use.model, use.inputs[1]))):
        return False
    x, version = use.op.inputs[0], flatbuffer.op_version(use.model, use.op)
    for axis in axes[:-1]:
        x = ops.first(use.name, version, [x, ops.numbers([axis])], ops.tensor(x))
    use.op.inputs = [x, ops.numbers(axes[-1:])]
    return True


def _in_float(use: Use, ops: _Ops) -> bool:
    """Weights stay int8 in the file. An int32 bias, or int4, is more than an old DEQUANTIZE takes."""
    if (
        use.has_blocks
        or not use.is_quantized
        or use.takes("int4")
        or (use.has_channels and not use.is_hybrid)
    ):
        return False
    for place, index in enumerate(use.op.inputs):
        if index >= 0 and flatbuffer.is_quantized(tensor := use.subgraph.tensors[index]):
            version = 5 if len(tensor.quantization.scale) > 1 else 3
            use.op.inputs[place] = ops.first(
                "DEQUANTIZE", version, [index], ops.tensor(index, dtype="float32")
            )
    if flatbuffer.is_quantized(use.subgraph.tensors[result := use.op.outputs[0]]):
        use.op.outputs[0] = ops.tensor(result, dtype="float32")
        ops.last("QUANTIZE", 2, [use.op.outputs[0]], result)
    version = min(flatbuffer.op_version(use.model, use.op), _FLOAT_VERSIONS.get(use.name, 1))
    flatbuffer.set_op_version(use.model, use.op, version)
    return True


#: A function that says whether it could, and what it does.
_Rewrite = tuple[Callable[[Use, _Ops], bool], str]
_IN_FLOAT: _Rewrite = (_in_float, "in float")
_REWRITES: dict[str, _Rewrite] = {
    **dict.fromkeys((history.QUANTIZED, history.INT16, history.WEIGHTS, history.CHANNELS), _IN_FLOAT),
    history.BROADCAST: (_broadcast_first, "on operands of one shape"),
    history.MANY_AXES: (_as_rows, "on rows"),
    history.SEVERAL_AXES: (_axis_by_axis, "axis by axis"),
}
