"""Few builtins take complex numbers, so each complex tensor becomes two real ones.

A Fourier transform that has no builtin, an inverse one or one whose length is no power of two, becomes
a product with a matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild_tf.toolkit import Graph, Node, NotApplicable, Program, Value, expand, static

#: A transform of this length takes 64 MB of weights.
_LONGEST_TRANSFORM = 4096
#: These treat the real and the imaginary parts alike.
_LINEAR = {
    "Add", "AddV2", "BroadcastTo", "ConcatV2", "EnsureShape", "ExpandDims", "GatherV2", "Identity", "Mean",
    "Neg", "Pack", "Pad", "Reshape", "ReverseV2", "Roll", "Slice", "Squeeze", "StridedSlice", "Sub", "Sum",
    "Tile", "Transpose",
}  # fmt: skip
_COMPLEX = tf.complex64.as_datatype_enum


def rewrite(program: Program) -> list[str]:
    """Returns the names of the nodes at which the rewritten parts end."""
    return [name for graph in program.graphs for part in list(graph.graphs()) for name in _rewrite(part)]


def _rewrite(graph: Graph) -> list[str]:
    """Changes nothing unless it can rid the graph of all its complex tensors."""
    parts: dict[Value, list[Value]] = {}
    ends: dict[Node, list[Value]] = {}
    try:
        for node in graph.nodes():
            if tf.complex64 in node.dtypes:
                parts[node.output] = _split(node, parts)
            elif any(value in parts for value in node.inputs):
                ends[node] = _split(node, parts)
    except NotApplicable:
        return []
    for node, results in ends.items():
        node.forward(*results)
    return [node.name for node in ends]


def _split(node: Node, parts: dict[Value, list[Value]]) -> list[Value]:
    if node.op in _LINEAR:
        return [_on_part(node, parts, index) for index in range(2)]
    if node.op == "Shape":
        return [_on_part(node, parts, 0)]
    if node.op not in _RULES:
        raise NotApplicable
    inputs = [part for value in node.inputs for part in parts.get(value, [value])]
    return expand(node, inputs, _RULES[node.op]).results


def _on_part(node: Node, parts: dict[Value, list[Value]], index: int) -> Value:
    copy = node.copy()
    copy.inputs = [parts[value][index] if value in parts else value for value in node.inputs]
    copy.set(**{name: tf.float32 for name, attr in node.attrs.items() if attr.type == _COMPLEX})
    return copy.output


def _constant(attrs: Any) -> Any:
    value = tf.make_ndarray(attrs["value"].tensor)
    return np.array(value.real), np.array(value.imag)


def _cast(attrs: Any, real: tf.Tensor, imaginary: Any = None) -> Any:
    if attrs["DstT"].type != _COMPLEX:
        return tf.cast(real, attrs["DstT"].type)
    return tf.cast(real, tf.float32), tf.zeros_like(real, tf.float32) if imaginary is None else imaginary


def _waves(length: int, *, half: bool = True) -> tuple[NDArray[Any], NDArray[Any]]:
    """The cosines and negated sines, by sample and frequency. A real signal needs half the frequencies."""
    if length > _LONGEST_TRANSFORM:
        raise NotApplicable
    frequencies = np.arange(length // 2 + 1 if half else length)
    angles = np.outer(np.arange(length), frequencies) % length * (2 * np.pi / length)
    return np.cos(angles), -np.sin(angles)


def _product(x: Any, matrix: NDArray[Any]) -> tf.Tensor:
    """A transform cuts its input to its own length, or pads it with zeros."""
    size = min(static(tf.TensorShape(x.shape[-1:]))[0], len(matrix))
    return tf.tensordot(x[..., :size] if size < x.shape[-1] else x, matrix[:size].astype(np.float32), 1)


def _rfft(attrs: Any, x: tf.Tensor, lengths: Any) -> Any:
    (length,) = static(lengths)
    if length.bit_count() == 1:
        spectrum = tf.signal.rfft(x, [length])
        return tf.math.real(spectrum), tf.math.imag(spectrum)
    return [_product(x, waves) for waves in _waves(length)]


def _irfft(attrs: Any, real: tf.Tensor, imaginary: Any, lengths: Any) -> tf.Tensor:
    (length,) = static(lengths)
    # Each frequency stands for its negative too, unless it is its own.
    weights = np.where(2 * np.arange(length // 2 + 1) % length, 2, 1) / length
    cosines, sines = _waves(length)
    return _product(real, (cosines * weights).T) + _product(imaginary, (sines * weights).T)


def _fft(parts: Any, axis: int, length: int | None = None, *, inverse: bool = False) -> list[tf.Tensor]:
    """Along the last axis or the one before it."""
    real, imaginary = (tf.linalg.matrix_transpose(part) if axis == -2 else part for part in parts)
    length = length or static(tf.TensorShape(real.shape[-1:]))[0]
    cosines, sines = _waves(length, half=False)
    if inverse:
        cosines, sines = cosines / length, -sines / length
    results = (
        _product(real, cosines) - _product(imaginary, sines),
        _product(real, sines) + _product(imaginary, cosines),
    )
    return [tf.linalg.matrix_transpose(part) if axis == -2 else part for part in results]


def _rfft2d(attrs: Any, x: tf.Tensor, lengths: Any) -> Any:
    rows, columns = static(lengths)
    return _fft([_product(x, waves) for waves in _waves(columns)], -2, rows)


def _irfft2d(attrs: Any, real: tf.Tensor, imaginary: Any, lengths: Any) -> tf.Tensor:
    real, imaginary = _fft((real, imaginary), -2, static(lengths)[0], inverse=True)
    return _irfft(attrs, real, imaginary, lengths[1:])


def _divide(attrs: Any, a: tf.Tensor, b: Any, c: Any, d: Any) -> Any:
    squared = c * c + d * d
    return (a * c + b * d) / squared, (b * c - a * d) / squared


#: Each takes the two parts of a complex input in its place, and returns those of a complex result.
_RULES: dict[str, Callable[..., Any]] = {
    "Angle": lambda _, a, b: tf.atan2(b, a),
    "Cast": _cast,
    "Complex": lambda _, a, b: (a + tf.zeros_like(b), b + tf.zeros_like(a)),
    "ComplexAbs": lambda _, a, b: tf.sqrt(a * a + b * b),
    "Conj": lambda _, a, b: (a, -b),
    "Const": _constant,
    "Exp": lambda _, a, b: (tf.exp(a) * tf.cos(b), tf.exp(a) * tf.sin(b)),
    "FFT": lambda _, *parts: _fft(parts, -1),
    "FFT2D": lambda _, *parts: _fft(_fft(parts, -1), -2),
    "IFFT": lambda _, *parts: _fft(parts, -1, inverse=True),
    "IFFT2D": lambda _, *parts: _fft(_fft(parts, -1, inverse=True), -2, inverse=True),
    "IRFFT": _irfft,
    "IRFFT2D": _irfft2d,
    "Imag": lambda _, a, b: b,
    "Mul": lambda _, a, b, c, d: (a * c - b * d, a * d + b * c),
    "RFFT": _rfft,
    "RFFT2D": _rfft2d,
    "Real": lambda _, a, b: a,
    "RealDiv": _divide,
    "Square": lambda _, a, b: (a * a - b * b, 2 * a * b),
}
