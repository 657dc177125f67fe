"""An op that the target's `min_runtime` lacks, or gets wrong, is written with ops that it gets right.

before: MUL(a [2, 3, 4, 5, 6], b [2, 1, 4, 1, 6]), which aborts runtime 2.14
after:  MUL(a, BROADCAST_TO(b, [2, 3, 4, 5, 6]))
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from modelbuild_formats import Repair, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite import kernel_history as history
from modelbuild_tflite.flatbuffer import Model, schema
from modelbuild_tflite.flatbuffer.replacement import Replacement
from modelbuild_tflite.kernel_history import Use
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
                new = Replacement(model, use.subgraph, use.op)
                if rewrite(use, new):
                    new.finish()
                    done.append(f"{use.name} {how}")
        return f"wrote {listed(done, form='{}')}, for runtime {self.oldest}" if done else None

    def _rewrites(self, use: Use) -> list[_Rewrite]:
        lacking = {each.feature for each in history.requirements(use) if each.release > self.oldest}
        wanted = dict.fromkeys(rewrite for feature, rewrite in _REWRITES.items() if feature in lacking)
        return [rewrite for rewrite in wanted if self.may_use_floats or rewrite is not _IN_FLOAT]


def _shape_tensor(index: int, new: Replacement) -> int:
    shape = new.shape(index)
    if -1 not in shape:
        return new.constant(shape)
    options = schema.ShapeOptionsT(schema.TensorType.INT32)
    return new.add("SHAPE", [index], options, shape=[len(shape)], dtype="int32")


def _broadcast_first(use: Use, new: Replacement) -> bool:
    inputs, whole = list(use.op.inputs), new.shape(use.op.outputs[0])
    shape = _shape_tensor(inputs[0] if -1 in whole else use.op.outputs[0], new)
    for index in inputs[1:] if -1 in whole else ():
        shape = new.add("BROADCAST_ARGS", [shape, _shape_tensor(index, new)], shape=[len(whole)])
    for place, index in enumerate(inputs):
        if new.shape(index) != whole:
            version = 3 if flatbuffer.is_quantized(use.subgraph.tensors[index]) else 2
            inputs[place] = new.add("BROADCAST_TO", [index, shape], shape=whole, version=version)
    new.keep(inputs)
    return True


def _as_rows(use: Use, new: Replacement) -> bool:
    """For the ops that work along the last axis."""
    x, *others = use.op.inputs
    before, after = new.shape(x), new.shape(use.op.outputs[0])
    if "SLICE" in use.name or -1 in (before[-1], after[-1]) or after.count(-1) > 1:
        return False
    width = new.shape(others[0])[1] if use.name == "FULLY_CONNECTED" else before[-1]
    rows = -1 if -1 in after else math.prod(after[:-1])
    flat = new.add("RESHAPE", [x, new.constant([-1, width])], shape=[rows, width])
    new.keep([flat, *others], shape=[rows, after[-1]])
    return True


def _axis_by_axis(use: Use, new: Replacement) -> bool:
    if not (axes := flatbuffer.indices(new.values(use.op.inputs[1]))):
        return False
    x, version = use.op.inputs[0], flatbuffer.op_version(use.model, use.op)
    for axis in axes[:-1]:
        x = new.add(use.name, [x, new.constant([axis])], version=version)
    new.keep([x, new.constant(axes[-1:])])
    return True


def _in_float(use: Use, new: Replacement) -> bool:
    """Weights stay int8 in the file. An int32 bias, or int4, is more than an old DEQUANTIZE takes."""
    if (
        use.has_blocks
        or not use.is_quantized
        or use.takes("int4")
        or (use.has_channels and not use.is_hybrid)
    ):
        return False
    inputs = list(use.op.inputs)
    for place, index in enumerate(inputs):
        if index >= 0 and flatbuffer.is_quantized(tensor := use.subgraph.tensors[index]):
            version = 5 if len(tensor.quantization.scale) > 1 else 3
            inputs[place] = new.add("DEQUANTIZE", [index], dtype="float32", version=version)
    if flatbuffer.is_quantized(use.subgraph.tensors[result := use.op.outputs[0]]):
        new.add("QUANTIZE", [new.keep(inputs, dtype="float32")], like=result, version=2)
    else:
        new.keep(inputs)
    version = min(flatbuffer.op_version(use.model, use.op), _FLOAT_VERSIONS.get(use.name, 1))
    flatbuffer.set_op_version(use.model, use.op, version)
    return True


#: A function that says whether it could, and what it does.
_Rewrite = tuple[Callable[[Use, Replacement], bool], str]
_IN_FLOAT: _Rewrite = (_in_float, "in float")
_REWRITES: dict[str, _Rewrite] = {
    **dict.fromkeys((history.QUANTIZED, history.INT16, history.WEIGHTS, history.CHANNELS), _IN_FLOAT),
    history.BROADCAST: (_broadcast_first, "on operands of one shape"),
    history.MANY_AXES: (_as_rows, "on rows"),
    history.SEVERAL_AXES: (_axis_by_axis, "axis by axis"),
}
