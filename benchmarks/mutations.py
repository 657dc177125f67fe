"""Ways to damage a TFLite model. Each edits one op in place, or returns False if it does not apply to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from modelbuild_tflite.toolkit import Model, flatbuffer, schema

FUSED = schema.ActivationFunctionType
WITH_WEIGHTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL")
ACTIVATIONS = ("RELU", "RELU6", "TANH", "LOGISTIC", "GELU", "LEAKY_RELU", "HARD_SWISH", "SOFTMAX")
SIMILAR = {
    "ADD": "SUB", "AVERAGE_POOL_2D": "MAX_POOL_2D", "GREATER": "LESS", "MAXIMUM": "MINIMUM",
    "MAX_POOL_2D": "AVERAGE_POOL_2D", "MEAN": "REDUCE_MAX", "MINIMUM": "MAXIMUM", "SUM": "MEAN",
}  # fmt: skip


@dataclass
class Site:
    model: Model
    subgraph: Any
    op: Any
    generator: np.random.Generator

    @property
    def name(self) -> str:
        return flatbuffer.op_name(self.model, self.op)

    @property
    def fused(self) -> int | None:
        return getattr(self.op.builtinOptions, "fusedActivationFunction", None)

    def tensor(self, position: int) -> Any:
        index = self.op.inputs[position] if position < len(self.op.inputs) else -1
        return self.subgraph.tensors[index] if index >= 0 else None

    def constant(self, position: int) -> np.ndarray | None:
        values = (tensor := self.tensor(position)) and flatbuffer.constant(self.model, tensor)
        return None if values is None else values.copy()

    def store(self, position: int, values: np.ndarray) -> bool:
        """Give this op alone other values for one of its constants."""
        old = self.tensor(position)
        buffer = flatbuffer.add_buffer(self.model, values)
        index = flatbuffer.add_tensor(
            self.subgraph, old, values.dtype.name, "damaged", buffer, old.quantization
        )
        return self.rewire(position, index)

    def rewire(self, position: int, index: int) -> bool:
        self.op.inputs = [index if place == position else old for place, old in enumerate(self.op.inputs)]
        return True

    def become(self, name: str) -> bool:
        self.op.opcodeIndex = flatbuffer.add_opcode(self.model, name)
        return True

    def weights(self) -> np.ndarray | None:
        return self.constant(1) if self.name in WITH_WEIGHTS else None


def activation_dropped(site: Site) -> bool:
    if site.fused:
        site.op.builtinOptions.fusedActivationFunction = FUSED.NONE
        return True
    if site.name not in ACTIVATIONS:
        return False
    site.op.builtinOptions, site.op.builtinOptionsType = None, 0
    site.op.inputs = [site.op.inputs[0]] * 2
    return site.become("MAXIMUM")


def activation_swapped(site: Site) -> bool:
    if site.fused in (FUSED.RELU, FUSED.RELU6):
        site.op.builtinOptions.fusedActivationFunction = FUSED.RELU + FUSED.RELU6 - site.fused
        return True
    other = {"RELU": "RELU6", "RELU6": "RELU", "TANH": "RELU_N1_TO_1", "LOGISTIC": "TANH"}.get(site.name)
    return bool(other) and site.become(other)


def weights_permuted(site: Site) -> bool:
    """Two channels change places."""
    if (weights := site.weights()) is None or weights.shape[-1] < 2:
        return False
    pair = site.generator.choice(weights.shape[-1], 2, replace=False)
    weights[..., pair] = weights[..., pair[::-1]]
    return site.store(1, weights)


def weights_replaced(site: Site) -> bool:
    weights = site.weights()
    return weights is not None and site.store(1, site.generator.permuted(weights, axis=None))


def row_lost(site: Site) -> bool:
    position = {"GATHER": 0, "EMBEDDING_LOOKUP": 1, **dict.fromkeys(WITH_WEIGHTS, 1)}.get(site.name)
    if position is None or (table := site.constant(position)) is None or table.ndim < 2 or len(table) < 2:
        return False
    table[site.generator.integers(len(table))] = 0
    return site.store(position, table)


def bias_dropped(site: Site) -> bool:
    bias = site.constant(2) if site.name in WITH_WEIGHTS else None
    return bias is not None and bias.any() and site.store(2, bias * 0)


def bias_shifted(site: Site) -> bool:
    bias = site.constant(2) if site.name in WITH_WEIGHTS else None
    return bias is not None and bias.any() and site.store(2, np.roll(bias, 1))


def padding_on_one_side(site: Site) -> bool:
    if site.name in ("PAD", "PADV2", "MIRROR_PAD") and (sizes := site.constant(1)) is not None:
        return site.store(1, np.stack([sizes.sum(axis=1), sizes[:, 0] * 0], axis=1).astype(sizes.dtype))
    options = site.op.builtinOptions
    if not site.name.endswith("CONV_2D") or options.padding != schema.Padding.SAME:
        return False
    image, (_, height, width, _) = site.tensor(0), site.tensor(1).shape
    if height * width == 1:
        return False
    sizes = np.int32([[0, 0], [height - 1, 0], [width - 1, 0], [0, 0]])
    like = schema.TensorT(shape=list(image.shape + sizes[:, 0]), hasRank=True)
    padded = flatbuffer.add_tensor(
        site.subgraph, like, flatbuffer.dtype_name(image), "padded", 0, image.quantization
    )
    inputs = [site.op.inputs[0], flatbuffer.add_constant(site.model, site.subgraph, sizes, "sizes")]
    operators = site.subgraph.operators
    operators.insert(operators.index(site.op), flatbuffer.new_op(site.model, "PAD", 2, inputs, [padded]))
    options.padding = schema.Padding.VALID
    return site.rewire(0, padded)


def axes_confused(site: Site) -> bool:
    weights = site.weights()
    if weights is not None and weights.ndim == 4 and weights.shape[1] == weights.shape[2] > 1:
        return site.store(1, weights.swapaxes(1, 2))
    if site.name == "CONCATENATION":
        site.op.inputs = list(site.op.inputs)[::-1]
        return True
    has_axes = site.name in ("MEAN", "SUM", "REDUCE_MAX", "REVERSE_V2", "TRANSPOSE", "ARG_MAX")
    if not has_axes or (axes := site.constant(1)) is None or len(site.tensor(0).shape) < 2:
        return False
    return site.store(1, np.asarray((axes + 1) % len(site.tensor(0).shape), axes.dtype))


def op_swapped(site: Site) -> bool:
    # Integers count a loop's turns, which might then never end.
    if site.name not in SIMILAR or site.tensor(0).type == schema.TensorType.INT32:
        return False
    if site.name == "ADD":
        site.op.builtinOptions = schema.SubOptionsT(site.fused or 0, False)
        site.op.builtinOptionsType = schema.BuiltinOptions.SubOptions
    return site.become(SIMILAR[site.name])


def constant_off(site: Site) -> bool:
    """By one percent."""
    values = site.constant(1) if site.name in ("ADD", "MUL", "SUB", "DIV", "GREATER", "MINIMUM") else None
    return (
        values is not None
        and values.dtype == np.float32
        and site.store(1, np.asarray(values * np.float32(1.01)))
    )


def branch_lost(site: Site) -> bool:
    if site.name in ("SELECT", "SELECT_V2"):
        return site.rewire(1, site.op.inputs[2])
    if site.name == "IF":
        site.op.builtinOptions.thenSubgraphIndex = site.op.builtinOptions.elseSubgraphIndex
    return site.name == "IF"


def state_lost(site: Site) -> bool:
    """A call no longer writes one variable."""
    called = [site.model.subgraphs[signature.subgraphIndex] for signature in site.model.signatureDefs]
    if site.name != "ASSIGN_VARIABLE" or site.subgraph not in called:
        return False
    site.subgraph.operators.remove(site.op)
    return True


MUTATIONS = (
    activation_dropped, activation_swapped, weights_permuted, weights_replaced, row_lost, bias_dropped,
    bias_shifted, padding_on_one_side, axes_confused, op_swapped, constant_off, branch_lost, state_lost,
)  # fmt: skip


def mutant(model: Model, mutation: Any, generator: np.random.Generator) -> Model | None:
    """A copy in which the mutation has damaged one op, drawn from those that it applies to."""
    copy = flatbuffer.clone(model)
    sites = list(flatbuffer.operators(copy))
    for index in generator.permutation(len(sites)):
        if mutation(Site(copy, *sites[index], generator)):
            return copy
    return None
