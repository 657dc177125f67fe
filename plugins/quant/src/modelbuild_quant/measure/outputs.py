"""How far a variant's outputs are from the float model's, as one number."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from modelbuild_quant.lite.dataflow import Array, Dataflow
from modelbuild_tflite.toolkit import Model

#: Each output of one call, in the order of `output_ports`.
Outputs = Sequence[Array]


def output_ports(model: Model) -> dict[str, int]:
    """The tensor of each output of the first subgraph, by name."""
    definition = next(each for each in model.signatureDefs if each.subgraphIndex == 0)
    return dict(sorted((port.name.decode(), port.tensorIndex) for port in definition.outputs))


class OutputError:
    """The root-mean-square difference as a share of each output's own size, over all outputs."""

    def __init__(self, flow: Dataflow, expected: Iterable[Outputs]) -> None:
        makers = [flow.makers.get(index) for index in output_ports(flow.model).values()]
        self._are_probabilities = [op is not None and flow.op_name(op) == "SOFTMAX" for op in makers]
        self._expected = list(expected)

    def __call__(self, results: Iterable[Outputs]) -> float:
        """The results may be those of only the first few calls."""
        errors, sizes = np.zeros((2, len(self._are_probabilities)))
        for expected, actual in zip(self._expected, results, strict=False):
            for number, is_probability in enumerate(self._are_probabilities):
                error, size = _squares(expected[number], actual[number], is_probability)
                errors[number] += error
                sizes[number] += size
        return math.sqrt(np.mean(errors[sizes > 0] / sizes[sizes > 0])) if sizes.any() else 0.0


def _squares(expected: Array, actual: Array, is_probability: bool) -> tuple[float, float]:
    if expected.shape != actual.shape:
        return max(expected.size, 1), max(expected.size, 1)
    if expected.dtype.kind != "f":
        return float(np.sum(expected != actual)), expected.size
    finite = np.isfinite(expected)
    expected, actual = (
        expected[finite].astype(np.float64),
        np.nan_to_num(actual[finite], nan=0, posinf=0, neginf=0),
    )
    if is_probability:
        # Else only the few samples that the model is unsure of would count. int8 holds nothing smaller.
        expected, actual = (np.sqrt(np.maximum(values, 1 / 256)) - 1 / 16 for values in (expected, actual))
    return float(np.square(actual - expected).sum()), float(np.square(expected).sum())
