"""Signals."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.ops.matrices import matmul
from modelbuild_onnx_source.ops.padding import padded
from modelbuild_onnx_source.ops.slicing import sliced
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.refusals import Misfit, Unsupported
from modelbuild_onnx_source.translation.table import Site, op
from modelbuild_onnx_source.translation.values import Value, constant, elementwise

#: The matrix of a longer transform would take over 250 MB.
_LONGEST_MATRIX = 4096
_LIMITS = (
    f"up to {_LONGEST_MATRIX} points, or any power of two for a forward one-sided transform of real numbers"
)


@op("DFT", limits=_LIMITS)
def dft(
    x: Value,
    dft_length: int | None = None,
    axis: int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    site: Site,
) -> Value:
    axis = x.axis((1 if site.opset < 20 else -2) if axis is None else axis)
    perm = [*(each for each in range(x.rank - 1) if each != axis), axis, x.rank - 1]
    result = _transformed(x.transposed(perm), dft_length, bool(inverse), bool(onesided))
    return result.transposed(np.argsort(perm).tolist())


def _transformed(x: Value, length: int | None, inverse: bool, onesided: bool) -> Value:
    """Along the axis before the last, which holds a real part and perhaps an imaginary one."""
    given, parts = sizes.static(x.shape[-2:], "the length of the signal")
    to_real = inverse and onesided
    length = length or (2 * (given - 1) if to_real else given)
    inputs = length // 2 + 1 if to_real else length
    x = padded(sliced(x, {-2: slice(min(inputs, given))}), {x.rank - 2: (0, max(inputs - given, 0))})
    rows = x.reshaped([*x.shape[:-2], inputs * parts])
    if onesided and not inverse and parts == 1 and length.bit_count() == 1 and x.dtype == tf.float32:
        spectrum = tf.signal.rfft(rows.tensor(), [length])
        return Value(tf.stack([tf.math.real(spectrum), tf.math.imag(spectrum)], -1))
    if length > _LONGEST_MATRIX:
        raise Unsupported(f"is not supported on {length} points")
    # The transform is linear, so its matrix is the transform of each input's unit.
    units = np.kron(np.eye(inputs), np.array([[1], [1j]])[:parts])
    if to_real:
        matrix = np.fft.irfft(units, length)[..., None]
    else:
        spectra = (np.fft.ifft if inverse else np.fft.fft)(units)[:, : length // 2 + 1 if onesided else None]
        matrix = np.stack([spectra.real, spectra.imag], -1)
    result = matmul(rows, constant(matrix.reshape(len(units), -1), x.dtype))
    return result.reshaped([*x.shape[:-2], *matrix.shape[1:]])


@op("STFT", limits=_LIMITS)
def stft(
    signal: Value,
    frame_step: int,
    window: Value | None = None,
    frame_length: int | None = None,
    *,
    onesided: int = 1,
) -> Value:
    if window is None and frame_length is None:
        raise Misfit("has neither a window nor a frame length")
    (length,) = sizes.static(window.shape if window else [frame_length or 0], "the length of its window")
    signal = signal if signal.rank == 3 else signal.reshaped([*signal.shape, 1])
    with sizes.ahead_of_time(signal.shape[1]):
        starts = tf.range(0, sizes.scalar(signal.shape[1] - length + 1), frame_step)
        places = Value(tf.expand_dims(starts, 1) + tf.range(length))
    frames = Value(tf.gather(signal.tensor(), places.tensor(), axis=1))
    if window is not None:
        frames = elementwise(tf.multiply, frames, window.reshaped([length, 1]))
    return _transformed(frames, length, False, bool(onesided))


@op("MelWeightMatrix")
def mel_weight_matrix(
    bins: int,
    dft_length: int,
    sample_rate: int,
    low: float,
    high: float,
    *,
    output_datatype: tf.DType = tf.float32,
) -> Value:
    first, last = 2595 * np.log10(1 + np.array([low, high]) / 700)
    mels = np.linspace(first, last, bins + 2, endpoint=False)
    edges = (dft_length + 1) * 700 * (10 ** (mels / 2595) - 1) // sample_rate
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    places = np.arange(dft_length // 2 + 1)[:, None]
    rising, falling = (
        (places - left) / np.maximum(centre - left, 1),
        (right - places) / np.maximum(right - centre, 1),
    )
    return constant(
        np.where(places == centre, 1, np.maximum(np.minimum(rising, falling), 0)), output_datatype
    )
