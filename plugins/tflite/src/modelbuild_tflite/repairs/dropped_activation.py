"""The converter loses the activation in `relu(a @ b)` when `b` is a matrix that is not constant.

It fuses the activation into FULLY_CONNECTED, and then turns that into BATCH_MATMUL, which has none.
With `unfold_batchmatmul` it leaves out the second step.

before: BATCH_MATMUL(a, b)
after:  FULLY_CONNECTED(a, TRANSPOSE(b)), with RELU
"""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild_formats import Repair, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.flatbuffer import Model


class DroppedActivation(Repair[Conversion, str]):
    name = "dropped_activation"

    def find(self, conversion: Conversion) -> list[str]:
        return _suspects(conversion.model)

    def rewrite(self, conversion: Conversion, suspects: Sequence[str]) -> str | None:
        folded = conversion.model
        conversion.run(unfold_batchmatmul=True)
        # Unfolded models are slower, so one is taken only if it has an activation that the first lacks.
        if _count_activations(conversion.model) <= _count_activations(folded):
            conversion.model = folded
            return None
        return f"kept the activation that the converter drops after {listed(suspects)}"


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
