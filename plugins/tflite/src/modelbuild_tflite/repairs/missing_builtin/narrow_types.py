"""Many builtins lack small integers or booleans, and so compute in a wider type that holds them exactly.

Casting the result back wraps it as the small type would have.
"""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from modelbuild_tf.toolkit import SHAPES, Node, Value

_NARROW = {tf.bool, tf.int8, tf.uint8, tf.int16, tf.uint16}
_IN_INT32 = (
    "Abs", "Add", "AddV2", "ArgMax", "ArgMin", "BatchToSpaceND", "BitwiseAnd", "BitwiseOr", "ClipByValue",
    "ConcatV2", "Cumsum", "DepthToSpace", "Equal", "FloorDiv", "FloorMod", "GatherNd", "GatherV2", "Greater",
    "GreaterEqual", "Less", "LessEqual", "Max", "Maximum", "Min", "Minimum", "MirrorPad", "Mul", "Neg",
    "NotEqual", "Pack", "Pad", "PadV2", "Pow", "Relu", "ReverseV2", "Select", "SelectV2", "Sign", "Slice",
    "SpaceToBatchND", "SpaceToDepth", "Split", "SplitV", "Square", "StridedSlice", "Sub", "Sum", "Tile",
    "Transpose", "Unpack",
)  # fmt: skip
_IN_FLOAT32 = ("MaxPool", "ResizeNearestNeighbor")


def _widen(node: Node) -> bool:
    attribute = "Tparams" if "Tparams" in node.attrs else "T"
    narrow = tf.as_dtype(node.attrs[attribute].type)
    if narrow not in _NARROW:
        return False
    wide = tf.float32 if node.op in _IN_FLOAT32 else tf.int32

    def cast(value: Value, dtype: tf.DType) -> Value:
        if value.dtype == dtype:
            return value
        attrs = {"SrcT": value.dtype, "DstT": dtype, SHAPES: [value.shape]}
        return Node.make(f"{node.name}/cast", "Cast", [value], **attrs).output

    widened = node.copy()
    widened.set(**{attribute: wide})
    for place, value in enumerate(node.inputs):
        is_condition = place == 0 and node.op.startswith("Select")
        if value.dtype == narrow and not is_condition:
            widened.inputs[place] = cast(value, wide)
    node.forward(*map(cast, widened.outputs, node.dtypes))
    return True


REWRITES: dict[str, Callable[[Node], bool]] = dict.fromkeys((*_IN_INT32, *_IN_FLOAT32), _widen)
