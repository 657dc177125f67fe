"""Rounds float32 weights to narrower types. Every mode and format shares this arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Four bits are so few that clipping the largest weights often beats covering them.
_INT4_CLIPS = (1.0, 0.9, 0.8, 0.7, 0.6)


@dataclass(frozen=True)
class Rounded:
    """Weights as `values * scales`. The two arrays have the same rank."""

    values: NDArray[np.int8]
    scales: NDArray[np.float32]


def to_float16(weights: NDArray[Any]) -> NDArray[np.float16] | None:
    """None for weights that half precision would ruin, such as a mask of -1e9."""
    limits = np.finfo(np.float16)
    finite = weights if np.isfinite(weights).all() else weights[np.isfinite(weights)]
    largest = max(-finite.min(initial=0), finite.max(initial=0))
    if largest > limits.max or 0 < largest < limits.smallest_normal:
        return None
    return weights.astype(np.float16)


def to_integers(weights: NDArray[Any], bits: int, axis: int | None, least_scale: float = 0) -> Rounded:
    """Round symmetrically, with a scale for each index of `axis` or one for all. Weights must be finite."""
    top = 2 ** (bits - 1) - 1
    others = tuple(other for other in range(weights.ndim) if other != axis)
    largest = np.maximum(-weights.min(others, keepdims=True), weights.max(others, keepdims=True))
    largest = np.maximum(largest, np.float32(least_scale * top))
    # Runtimes refuse a scale that is zero or subnormal.
    scales = np.where(largest > 1e-30, largest / top, 1).astype(np.float32)
    if bits == 4:
        candidates = np.stack([scales * np.float32(clip) for clip in _INT4_CLIPS])
        errors = [
            np.square(_steps(weights, s, top) * s - weights).sum(others, keepdims=True) for s in candidates
        ]
        scales = np.take_along_axis(candidates, np.argmin(errors, axis=0)[None], axis=0)[0]
    return Rounded(_steps(weights, scales, top).astype(np.int8), scales)


def to_int4_blocks(weights: NDArray[Any], block_size: int) -> Rounded:
    """Round a matrix to one row for each block. The scales are exact in both float16 and bfloat16."""
    blocks = weights.reshape(-1, block_size)
    scales = np.clip(to_integers(blocks, 4, 0).scales, 2.0**-14, 2.0**15)
    # XNNPACK computes with the upper half of each scale's bits.
    scales = ((scales.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    return Rounded(_steps(blocks, scales, 7).astype(np.int8), scales)


def pack_int4(values: NDArray[np.int8]) -> NDArray[np.uint8]:
    """Two values to a byte, the first in the low half."""
    nibbles = np.pad(values.reshape(-1), (0, values.size % 2)).view(np.uint8) & 0x0F
    return (nibbles[0::2] | nibbles[1::2] << 4).astype(np.uint8)


def unpack_int4(packed: NDArray[np.uint8]) -> NDArray[np.int8]:
    signed = packed.view(np.int8)
    return np.stack([signed << 4, signed], axis=1).reshape(-1) >> 4


def relative_error(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    """The root-mean-square difference, as a share of the expected values' own."""
    if not (finite := np.isfinite(expected)).all():
        expected, actual = expected[finite], actual[finite]
    size = float(np.linalg.norm(expected))
    return float(np.nan_to_num(np.linalg.norm(actual - expected) / size, nan=1, posinf=1)) if size else 0.0


def _steps(weights: NDArray[Any], scales: NDArray[np.float32], top: int) -> NDArray[np.float32]:
    steps: NDArray[np.float32] = weights / scales
    return np.clip(np.rint(steps, out=steps), -top, top, out=steps)
