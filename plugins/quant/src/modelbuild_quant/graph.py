"""Stores a TensorFlow graph's weights in fewer bits, for the backends that do not go through TFLite.

    w = Const(float32)  ->  w = Identity(Cast(Const(half)))
                        ->  w = Identity(Mul(Cast(Const(int8)), Const(scales)))

A backend keeps the narrow constant by not folding the Cast.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild import BuildError, Context
from modelbuild_quant.narrowing import Narrow, Weight, narrow_weights
from modelbuild_quant.scheme import Scheme
from modelbuild_tf.toolkit import freeze, save

#: The ops whose constant inputs are weights, with the axis of their output channels.
_CHANNEL_AXES = {
    "BatchMatMul": -1, "BatchMatMulV2": -1, "BatchMatMulV3": -1, "Conv2D": -1, "Conv2DBackpropInput": -2,
    "Conv3D": -1, "Conv3DBackpropInputV2": -2, "DepthwiseConv2dNative": -2, "Einsum": -1, "Gather": 0,
    "GatherV2": 0, "MatMul": -1,
}  # fmt: skip
#: Weights may pass through these on their way to such an op.
_MOVES = (
    "Cast",
    "ConcatV2",
    "ExpandDims",
    "Identity",
    "Reshape",
    "Split",
    "Squeeze",
    "StridedSlice",
    "Transpose",
)


@dataclass(frozen=True)
class _Constant:
    node: Any
    weight: Weight
    in_function: bool


def shrink_weights(context: Context, scheme: Scheme) -> None:
    model = freeze(context.input)
    bodies = [model.graph_def.node, *(function.node_def for function in model.graph_def.library.function)]
    found = [list(_constants(nodes, in_function=number > 0)) for number, nodes in enumerate(bodies)]
    narrowed = narrow_weights(context, scheme, [each.weight for constants in found for each in constants])
    if not any(narrowed) and any(node.op == "XlaCallModule" for nodes in bodies for node in nodes):
        raise BuildError(
            "the weights are inside a StableHLO module (XlaCallModule), which this backend cannot quantize",
            hint="remove `quantization`, or build it with `backend: tflite`",
            code="unsupported_mode",
            key="quantization",
        )
    remaining = iter(narrowed)
    for nodes, constants in zip(bodies, found, strict=True):
        pairs = zip(constants, remaining, strict=False)
        _insert_before(
            nodes, {each.node.name: _expand_into(each, narrow) for each, narrow in pairs if narrow}
        )
    interface = dataclasses.replace(model.interface, quantization=scheme.label)
    save(dataclasses.replace(model, interface=interface), context.output)


def _constants(nodes: Sequence[Any], in_function: bool) -> Iterator[_Constant]:
    users = defaultdict(list)
    for node in nodes:
        for name in node.input:
            users[name.partition(":")[0]].append(node)
    for node in nodes:
        if node.op == "Const" and node.attr["dtype"].type == tf.float32.as_datatype_enum and users[node.name]:
            user = users[node.name][0]
            while user.op in _MOVES and users[user.name]:
                user = users[user.name][0]
            transposed = any(flag in user.attr and user.attr[flag].b for flag in ("transpose_b", "adj_y"))
            axis = -2 if transposed else _CHANNEL_AXES.get(user.op)
            values = tf.make_ndarray(node.attr["value"].tensor)
            yield _Constant(node, Weight(user.name, user.op, values, axis, (node.name,)), in_function)


def _expand_into(constant: _Constant, narrow: Narrow) -> list[Any]:
    """Turn the Const into an Identity, whose output has the same name, and return the nodes it needs."""
    node, nodes, stored, scales = constant.node, [], narrow.stored, narrow.scales

    def add(suffix: str, op: str, output: str, inputs: Sequence[str], **attributes: Any) -> str:
        added = tf.compat.v1.NodeDef(name=f"{node.name}/{suffix}", op=op, input=inputs, attr=attributes)
        nodes.append(added)
        return f"{added.name}:{output}:0" if constant.in_function else str(added.name)

    def add_constant(suffix: str, values: NDArray[Any]) -> str:
        return add(suffix, "Const", "output", node.input, dtype=_type(values.dtype), value=_value(values))

    wide = _type(np.float32)
    result = add(
        "expand_weights", "Cast", "y", [add_constant("stored", stored)], SrcT=_type(stored.dtype), DstT=wide
    )
    if scales is not None:
        result = add("scaled", "Mul", "z", [result, add_constant("scale", scales)], T=wide)
    node.CopyFrom(tf.compat.v1.NodeDef(name=node.name, op="Identity", input=[result], attr={"T": wide}))
    return nodes


def _insert_before(nodes: Any, preceding: dict[str, list[Any]]) -> None:
    """Backends rely on each node following its inputs."""
    for place in reversed(range(len(nodes))):
        for added in reversed(preceding.get(nodes[place].name, [])):
            nodes.insert(place, added)


def _type(dtype: Any) -> Any:
    return tf.compat.v1.AttrValue(type=tf.as_dtype(dtype).as_datatype_enum)


def _value(values: NDArray[Any]) -> Any:
    # `make_tensor_proto` would store each half as a varint, in up to three bytes.
    attribute = tf.compat.v1.AttrValue()
    attribute.tensor.dtype = tf.as_dtype(values.dtype).as_datatype_enum
    attribute.tensor.tensor_shape.CopyFrom(tf.TensorShape(values.shape).as_proto())
    attribute.tensor.tensor_content = values.tobytes()
    return attribute
