"""The converter loses the activation in `relu(a @ b)` when `b` is a matrix that is not constant.

It fuses the activation into FULLY_CONNECTED, and then turns that into BATCH_MATMUL, which has none.
With `unfold_batchmatmul` it leaves out the second step.

before: BATCH_MATMUL(a, b)
after:  FULLY_CONNECTED(a, TRANSPOSE(b)), with RELU
"""

from __future__ import annotations

from collections.abc import Callable

from modelbuild import Context
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.wording import quoted

NAME = "dropped_activation"


def repair(model: Model, convert_unfolded: Callable[[], Model], context: Context) -> Model:
    """Unfolded models are slower, so one is taken only if it has an activation that the first lacks."""
    if not context.may_repair(NAME) or not (suspects := _suspects(model)):
        return model
    unfolded = convert_unfolded()
    if _count_activations(unfolded) <= _count_activations(model):
        return model
    context.repaired(NAME, f"kept the activation that the converter drops after {quoted(suspects)}")
    return unfolded


def _suspects(model: Model) -> list[str]:
    names = []
    for subgraph, op in flatbuffer.operators(model):
        if flatbuffer.op_name(model, op) == "BATCH_MATMUL":
            right = subgraph.tensors[op.inputs[1]]
            if len(flatbuffer.indices(right.shape)) <= 2 and not flatbuffer.is_constant(model, right):
                names.append(flatbuffer.node_name(subgraph.tensors[op.outputs[0]]))
    return names


def _count_activations(model: Model) -> int:
    return sum(
        bool(getattr(op.builtinOptions, "fusedActivationFunction", 0))
        or flatbuffer.op_name(model, op).startswith("RELU")
        for _, op in flatbuffer.operators(model)
    )
