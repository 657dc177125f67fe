"""A signature's subgraph as a `Flow`, from which the model's landmarks are found."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from modelbuild_formats import Signature
from modelbuild_formats.toolkit import Flow, Role, Step, Wire
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model, schema

_ALL, _NONE, _FIRST, _SECOND = slice(None), slice(0), slice(1), slice(1, 2)

#: Ops, with their role and the inputs that are its operands. The other inputs give sizes.
_TABLE: Sequence[tuple[Role, slice, str]] = (
    ("move", _ALL, "CAST CONCATENATION DEQUANTIZE PACK QUANTIZE SELECT SELECT_V2 UNIQUE UNPACK"),
    ("move", _FIRST, "BROADCAST_TO EXPAND_DIMS MIRROR_PAD PAD PADV2 RESHAPE REVERSE_V2 SLICE SPLIT_V"),
    ("move", _FIRST, "SQUEEZE STRIDED_SLICE TILE TRANSPOSE"),
    ("move", _SECOND, "FILL SPLIT"),
    ("add", _ALL, "ADD"),
    ("subtract", _ALL, "SUB"),
    ("multiply", _ALL, "MUL"),
    ("divide", _ALL, "DIV FLOOR_DIV"),
    ("negate", _ALL, "NEG"),
    ("abs", _ALL, "ABS"),
    ("square", _ALL, "SQUARE"),
    ("sqrt", _ALL, "SQRT"),
    ("extreme", _FIRST, "REDUCE_MAX REDUCE_MIN"),
    ("mean", _FIRST, "MEAN"),
    ("sum", _FIRST, "SUM"),
    ("compare", _ALL, "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"),
    ("clamp", _ALL, "FLOOR_MOD MAXIMUM MINIMUM RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"),
    ("weigh", _ALL, "BATCH_MATMUL CONV_2D CONV_3D DEPTHWISE_CONV_2D FULLY_CONNECTED"),
    ("weigh", _ALL, "BIDIRECTIONAL_SEQUENCE_LSTM LSTM SVDF UNIDIRECTIONAL_SEQUENCE_LSTM"),
    ("opaque", _ALL, "STABLEHLO_COMPOSITE"),
    ("weigh", slice(2, 0, -1), "TRANSPOSE_CONV"),
    ("saturate", _ALL, "EXP LOGISTIC SOFTMAX TANH"),
    ("choose", _FIRST, "ARG_MAX ARG_MIN"),
    ("sort", _FIRST, "TOPK_V2"),
    ("sort", slice(2), "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 TFLite_Detection_PostProcess"),
    ("lookup", _ALL, "GATHER GATHER_ND"),
    ("lookup", slice(1, None, -1), "EMBEDDING_LOOKUP"),
    ("lookup", _FIRST, "ONE_HOT"),
    ("segment", slice(1, None, -1), "SEGMENT_SUM"),
    ("shape", _ALL, "SHAPE"),
    ("read", _NONE, "READ_VARIABLE"),
    ("other", _NONE, "RANGE"),
    ("branch", _ALL, "IF"),
    ("loop", _ALL, "WHILE"),
)
_ROLES = {op: (role, operands) for role, operands, ops in _TABLE for op in ops.split()}
_CLAMPS = {"RELU": (0,), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}
_FUSED = {getattr(schema.ActivationFunctionType, name, None): limits for name, limits in _CLAMPS.items()}
_FEWEST_OPERANDS = {"read": 0, "add": 2, "subtract": 2, "multiply": 2, "divide": 2, "weigh": 2}
_BODIES = {"IF": ("then", "else"), "WHILE": ("cond", "body")}


def flows(model: Model, signatures: Sequence[Signature]) -> dict[str, Flow]:
    found = {}
    for signature, definition in zip(signatures, model.signatureDefs, strict=True):
        ports = []
        for entries, tensors in (
            (definition.inputs, signature.inputs),
            (definition.outputs, signature.outputs),
        ):
            indices = {entry.name.decode(): entry.tensorIndex for entry in entries}
            ports.append([indices[tensor.name] for tensor in tensors])
        found[signature.name] = _flow(model, definition.subgraphIndex, ports)
    return found


def _flow(model: Model, index: int, ports: Sequence[Sequence[int]] = (), outer: Sequence[int] = ()) -> Flow:
    """`ports` are the inputs and outputs, if they are not in the subgraph's own order."""
    subgraph = model.subgraphs[index]
    wires = [_wire(model, tensor) for tensor in subgraph.tensors]
    steps = [step for op in subgraph.operators for step in _steps(model, op, wires, [*outer, index])]
    inputs, outputs = ports or map(flatbuffer.indices, (subgraph.inputs, subgraph.outputs))
    return Flow([wires[each] for each in inputs], steps, [wires[each] for each in outputs])


def _wire(model: Model, tensor: Any) -> Wire:
    shape = tuple(None if size < 0 else size for size in flatbuffer.shape_of(tensor))
    read = functools.partial(flatbuffer.constant, model, tensor)
    return Wire(flatbuffer.dtype_name(tensor), shape, read if flatbuffer.is_constant(model, tensor) else None)


def _steps(model: Model, op: Any, wires: Sequence[Wire], outer: Sequence[int]) -> Iterator[Step]:
    name, options = flatbuffer.op_name(model, op), op.builtinOptions
    role, chosen = _ROLES.get(name, ("other", _ALL))
    inputs, results = ([wires[index] for index in side if index >= 0] for side in (op.inputs, op.outputs))
    operands = inputs[chosen]
    if not results or len(operands) < _FEWEST_OPERANDS.get(role, 1):  # The runtime will say what is wrong.
        role = "other"
    step = Step(
        role, operands, results, [each for each in inputs if each not in operands], _CLAMPS.get(name, ())
    )
    if name in _BODIES and options:
        bodies = [getattr(options, f"{body}SubgraphIndex") for body in _BODIES[name]]
        if set(bodies) & set(outer):  # It calls itself.
            step = replace(step, role="other")
        else:
            step = replace(step, bodies=[_flow(model, body, outer=outer) for body in bodies])
    elif role == "lookup":
        step = replace(step, extent=_extent(name, step, getattr(options, "axis", 0)))
    elif name == "CAST" and results and results[0].dtype == "bool":
        step = replace(step, role="compare", constants=(0,))
    yield step
    if limits := _FUSED.get(getattr(options, "fusedActivationFunction", 0)):
        yield Step("clamp", results, results, constants=limits)


def _extent(name: str, step: Step, axis: int) -> Sequence[int | None]:
    """The sizes of the axes that the op's indices are for."""
    shape = (step.results if name == "ONE_HOT" else step.operands)[0].shape or ()
    if name == "GATHER_ND":
        return shape[: (step.operands[1].shape or [0])[-1] or 0]
    return [shape[axis]] if -len(shape) <= axis < len(shape) else ()
