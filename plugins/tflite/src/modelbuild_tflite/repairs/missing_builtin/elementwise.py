"""Functions of numbers. A float result near 1 is within a few roundings of TensorFlow's."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.toolkit import Expansion, only_for

# A minimax fit of atanh(erf(x)) / x in powers of x^2, highest first. It gives erf to a relative 1e-7.
_ERF_POLYNOMIAL = (
    1.4189305e-07, -5.66901581e-06, 8.76397902e-05, -6.19789356e-04, -1.91827188e-04, 0.102769055, 1.12837927,
)  # fmt: skip
#: Past this, erf rounds to 1.
_ERF_LIMIT = 4.0


def _atanh_of_erf(x: tf.Tensor) -> tf.Tensor:
    square = tf.minimum(x * x, _ERF_LIMIT**2)
    total = _ERF_POLYNOMIAL[0]
    for coefficient in _ERF_POLYNOMIAL[1:]:
        total = square * total + coefficient
    return x * total


def _cosh(x: tf.Tensor) -> tf.Tensor:
    return (tf.exp(x) + tf.exp(-x)) * 0.5


def _other_leg(x: tf.Tensor) -> tf.Tensor:
    return tf.sqrt((1 - x) * (1 + x))


def _atan2(attrs: Any, y: tf.Tensor, x: Any) -> tf.Tensor:
    """The builtin does not broadcast."""
    shape = tf.broadcast_dynamic_shape(tf.shape(y), tf.shape(x))
    return tf.atan2(tf.broadcast_to(y, shape), tf.broadcast_to(x, shape))


_FORMULAS: dict[str, Expansion] = {
    "Acos": lambda _, x: tf.atan2(_other_leg(x), x),
    "Acosh": lambda _, x: tf.math.log(x + tf.sqrt((x - 1) * (x + 1))),
    "Asin": lambda _, x: tf.atan2(x, _other_leg(x)),
    "Asinh": lambda _, x: tf.sign(x) * tf.math.log(tf.abs(x) + tf.sqrt(x * x + 1)),
    "Atan": lambda _, x: tf.atan2(x, tf.ones_like(x)),
    "Atan2": _atan2,
    "Atanh": lambda _, x: tf.math.log((1 + x) / (1 - x)) * 0.5,
    "Cosh": lambda _, x: _cosh(x),
    "Erf": lambda _, x: tf.tanh(_atanh_of_erf(x)),
    "Erfc": lambda _, x: tf.sigmoid(_atanh_of_erf(x) * -2) * 2,
    "Sinh": lambda _, x: tf.tanh(x) * _cosh(x),
    "Tan": lambda _, x: tf.sin(x) / tf.cos(x),
}


def _least(x: tf.Tensor, y: Any) -> tf.Tensor:
    """The converter takes a minimum with 6 and a maximum with 0 for Relu6, which has no integers."""
    return tf.where(x < y, x, y)


_INTEGER_FORMULAS: dict[str, Expansion] = {
    "Abs": lambda _, x: tf.maximum(x, -x),
    "ClipByValue": lambda _, x, low, high: tf.maximum(_least(x, high), low),
    "Invert": lambda _, x: -1 - x,
    "Minimum": lambda _, x, y: _least(x, y),
    "Relu": lambda _, x: tf.maximum(x, 0),
    "Relu6": lambda _, x: tf.maximum(_least(x, 6), 0),
    "Sign": lambda _, x: tf.maximum(tf.minimum(x, 1), -1),
    "Square": lambda _, x: x * x,
}

EXPANSIONS: dict[str, Expansion] = {
    **{op: only_for(formula, tf.float32) for op, formula in _FORMULAS.items()},
    **{op: only_for(formula, tf.int32, tf.int64) for op, formula in _INTEGER_FORMULAS.items()},
    "ApproximateEqual": lambda attrs, x, y: tf.abs(x - y) < attrs["tolerance"].f,
    "TruncateMod": lambda attrs, x, y: tf.sign(x) * tf.math.floormod(tf.abs(x), tf.abs(y)),
}
