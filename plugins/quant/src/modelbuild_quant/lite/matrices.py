"""Convolutions and dense layers, all as one matrix product for each group of channels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelbuild_quant.lite.dataflow import Array, Dataflow
from modelbuild_tflite.toolkit import schema


@dataclass(frozen=True)
class Geometry:
    """How a layer's weights meet its input: `outputs = patches @ matrices.mT`."""

    op_name: str
    options: Any
    #: Of the weights, as stored.
    shape: tuple[int, ...]
    groups: int
    #: Of its input.
    channels: int

    @classmethod
    def of(cls, flow: Dataflow, op: Any) -> Geometry:
        """For an op that `flow.has_own_weights`."""
        name, shape = flow.op_name(op), tuple(flow.shape(op.inputs[1]))
        if name == "FULLY_CONNECTED":
            return cls(name, op.builtinOptions, shape, 1, shape[1])
        channels = flow.shape(op.inputs[0])[3]
        return cls(
            name, op.builtinOptions, shape, channels // shape[3] if name == "CONV_2D" else channels, channels
        )

    def matrices(self, weights: Array) -> Array:
        """[groups, outputs of a group, columns]"""
        if self.op_name == "DEPTHWISE_CONV_2D":
            weights = weights.transpose(3, 1, 2, 0)
        return weights.reshape(self.groups, len(weights) // self.groups, -1)

    def weights(self, matrices: Array) -> Array:
        if self.op_name == "DEPTHWISE_CONV_2D":
            matrices = matrices.reshape(self.shape[3], -1).T
        return np.ascontiguousarray(matrices).reshape(self.shape)

    def patches(self, values: Array, most: int | None = None, seed: int = 0, zero: int = 0) -> Array:
        """[groups, rows, columns], with a row for each place of the output, or for `most` random ones."""
        windows = self._windows(values, zero)
        places = np.arange(math.prod(windows.shape[:3]))
        if most is not None and most < len(places):
            places = np.sort(np.random.default_rng(seed).choice(places, most, replace=False))
        return self._by_group(windows[np.unravel_index(places, windows.shape[:3])])

    def mean_patch(self, values: Array) -> Array:
        """[groups, columns, 1]"""
        windows = self._windows(values, 0)
        mean = np.empty(windows.shape[3:], np.float32)
        for row, column in np.ndindex(windows.shape[4:]):
            mean[:, row, column] = windows[..., row, column].mean(1).mean((0, 1), dtype=np.float64)
        return self._by_group(mean[None]).mT

    def _by_group(self, rows: Array) -> Array:
        rows = rows.reshape(len(rows), self.groups, -1, *rows.shape[2:])
        return np.asarray(rows.transpose(1, 0, 3, 4, 2).reshape(self.groups, len(rows), -1))

    def padding(self, height: int, width: int) -> list[tuple[int, int]]:
        """What the convolution adds around an input of this size."""
        totals = [
            max((size - 1) // stride * stride + reach - size, 0)
            for size, stride, reach in zip((height, width), self.strides, self.reach, strict=True)
        ]
        is_same = self.options.padding == schema.Padding.SAME
        sides = [(total // 2, total - total // 2) if is_same else (0, 0) for total in totals]
        return [(0, 0), *sides, (0, 0)]

    @property
    def strides(self) -> tuple[int, int]:
        return self.options.strideH, self.options.strideW

    @property
    def dilations(self) -> tuple[int, int]:
        return self.options.dilationHFactor, self.options.dilationWFactor

    @property
    def reach(self) -> tuple[int, ...]:
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.shape[1:3], self.dilations, strict=True))

    def _windows(self, values: Array, zero: int) -> Array:
        """[batch, height, width, channels, kernel height, kernel width]"""
        if self.op_name == "FULLY_CONNECTED":
            return values.reshape(1, -1, 1, self.channels, 1, 1)
        padding = self.padding(*values.shape[1:3])
        padded = np.pad(values, padding, constant_values=zero) if any(map(any, padding)) else values
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.reach, (1, 2))
        (down, across), (rows, columns) = self.strides, self.dilations
        return np.asarray(windows[:, ::down, ::across, :, ::rows, ::columns])


def scale_outputs(flow: Dataflow, op: Any, factors: Array) -> None:
    """Multiply each output channel of a float layer by its factor."""
    geometry = Geometry.of(flow, op)
    matrices = geometry.matrices(np.asarray(flow.constant(op.inputs[1])))
    flow.set_constant(op, 1, geometry.weights(matrices * np.float32(factors).reshape(geometry.groups, -1, 1)))
    if (bias := flow.bias(op)) is not None:
        flow.set_constant(op, 2, bias * factors)


def scale_inputs(flow: Dataflow, op: Any, factors: Array) -> None:
    """Have a float layer multiply each input channel by its factor. They repeat for a flattened input."""
    geometry = Geometry.of(flow, op)
    matrices = geometry.matrices(np.asarray(flow.constant(op.inputs[1])))
    by_group = np.resize(np.float32(factors), geometry.channels).reshape(geometry.groups, 1, -1)
    flow.set_constant(
        op, 1, geometry.weights(matrices * np.tile(by_group, matrices.shape[2] // by_group.shape[2]))
    )
