"""Rounds each layer's weights so that its outputs, and not the weights themselves, change least.

First the weights are fitted, by least squares, to give the float model's outputs from the inputs that the
quantized layers before them really deliver. Then they are rounded a column at a time, and the columns still
to come make up for each error as far as the inputs are correlated (GPTQ: Frantar and others, 2022).
"""

from __future__ import annotations

import numpy as np
import scipy.linalg

from modelbuild_quant.lite.dataflow import Array
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.bench import Bench
from modelbuild_quant.measure.walk import Stop, walk
from modelbuild_quant.refine.refinement import Proposal, Refinement
from modelbuild_quant.scheme import REFINED_MODES
from modelbuild_tflite.toolkit import flatbuffer

#: By the weights' bits. Time grows with the cube of the columns, and eight bits have little to gain.
_MOST_COLUMNS = {4: 8192, 8: 1536}
_FEWEST_ROWS, _ROWS_PER_COLUMN = 4096, 16
_MOST_VALUES = 2**25
_BLOCK = 64
#: The share of the earlier layers' error that a layer tries to make up for. Much of it is only noise.
_MADE_UP = 0.5
#: How much each input's variance is raised, for each column that there is to a row.
_DOUBT = 0.3


def _propose(variant: Variant, bench: Bench) -> Proposal | None:
    if variant.source.interface.state:
        return None
    model, layers = flatbuffer.clone(variant.model), []
    for stop in walk(variant.draft.model, model, bench.samples.fitting):
        # A depthwise kernel has too few weights to make up for one another.
        if (
            stop.geometry.op_name != "DEPTHWISE_CONV_2D"
            and stop.weights.shape[2] <= _MOST_COLUMNS[stop.stored.bits]
        ):
            _round(stop)
        stop.correct_bias()
        layers.append(stop.key)
    return Proposal(variant.fitted(model), layers) if layers else None


def _round(stop: Stop) -> None:
    geometry, stored = stop.geometry, stop.stored
    groups, _, columns = stop.weights.shape
    rows = min(max(_ROWS_PER_COLUMN * columns, _FEWEST_ROWS), _MOST_VALUES // (groups * columns))
    expected, actual = stop.patches(rows)
    expected -= actual
    actual -= actual.mean(1, keepdims=True)
    if not (np.isfinite(expected).all() and actual.any()):
        return
    scales = geometry.matrices(stored.scales)
    limits = (-8, 7) if stored.bits == 4 else (-127, 127)
    steps = [
        _rounded(weights, scale, inputs, drift @ weights.T * _MADE_UP, limits)
        for weights, scale, inputs, drift in zip(stop.weights, scales, actual, expected, strict=True)
    ]
    stored.set_steps(geometry.weights(np.stack(steps)))


def _rounded(weights: Array, scales: Array, inputs: Array, missing: Array, limits: tuple[int, int]) -> Array:
    """The steps of one matrix. `missing` is what its outputs lack for these centred inputs."""
    (rows, columns), products = inputs.shape, inputs.T @ inputs
    energies = products.diagonal().copy()
    # The fewer the rows, the less their correlations are believed.
    doubt = 0.01 + _DOUBT * columns / rows
    products[np.diag_indices(columns)] += (
        doubt * (energies + 0.1 * np.median(energies)) + 1e-6 * energies.mean() + 1e-20
    )
    order = np.argsort(energies, kind="stable")
    lower = scipy.linalg.cholesky(
        products[np.ix_(order, order)], lower=True, overwrite_a=True, check_finite=False
    )
    wanted = weights.T[order] + scipy.linalg.cho_solve(
        (lower, True), (inputs.T @ missing)[order], check_finite=False
    )
    scales = scales.T[order]
    lower /= lower.diagonal().copy()

    # From the last column, which varies most. The factor says what each passes on to the earlier ones.
    steps, errors = np.empty_like(wanted), np.empty_like(wanted)
    for end in range(columns, 0, -_BLOCK):
        start = max(end - _BLOCK, 0)
        aims = wanted[start:end] - lower[end:, start:end].T @ errors[end:]
        for column in reversed(range(start, end)):
            aim = aims[column - start] - lower[column + 1 : end, column] @ errors[column + 1 : end]
            steps[column] = np.minimum(np.maximum(np.rint(aim / scales[column]), limits[0]), limits[1])
            errors[column] = steps[column] * scales[column] - wanted[column]
    return np.asarray(steps[np.argsort(order)].T)


ROUND_BY_DATA = Refinement("round_by_data", REFINED_MODES, _propose)
