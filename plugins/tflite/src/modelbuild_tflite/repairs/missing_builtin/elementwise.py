"""Functions of numbers. A float result near 1 is within a few roundings of TensorFlow's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from modelbuild_tflite.repairs.splicing import Expansion, NotApplicable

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


_FORMULAS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "Acos": lambda x: tf.atan2(_other_leg(x), x),
    "Acosh": lambda x: tf.math.log(x + tf.sqrt((x - 1) * (x + 1))),
    "Asin": lambda x: tf.atan2(x, _other_leg(x)),
    "Asinh": lambda x: tf.sign(x) * tf.math.log(tf.abs(x) + tf.sqrt(x * x + 1)),
    # The builtin ATAN2 does not broadcast.
    "Atan": lambda x: tf.atan2(x, tf.ones_like(x)),
    "Atanh": lambda x: tf.math.log((1 + x) / (1 - x)) * 0.5,
    "Cosh": _cosh,
    "Erf": lambda x: tf.tanh(_atanh_of_erf(x)),
    "Erfc": lambda x: tf.sigmoid(_atanh_of_erf(x) * -2) * 2,
    "Sinh": lambda x: tf.tanh(x) * _cosh(x),
    "Tan": lambda x: tf.sin(x) / tf.cos(x),
}


def _of_float32(formula: Callable[[tf.Tensor], tf.Tensor]) -> Expansion:
    def build(attrs: Any, x: tf.Tensor) -> tf.Tensor:
        if x.dtype != tf.float32:
            raise NotApplicable
        return formula(x)

    return build


def _of_integers(formula: Callable[..., tf.Tensor]) -> Expansion:
    def build(attrs: Any, x: tf.Tensor, *others: Any) -> tf.Tensor:
        if x.dtype not in (tf.int32, tf.int64):
            raise NotApplicable
        return formula(x, *others)

    return build


_INTEGER_FORMULAS: dict[str, Callable[..., tf.Tensor]] = {
    "Abs": lambda x: tf.maximum(x, -x),
    "Invert": lambda x: -1 - x,
    "Relu": lambda x: tf.maximum(x, 0),
    "Sign": lambda x: tf.maximum(tf.minimum(x, 1), -1),
    "Square": lambda x: x * x,
}

EXPANSIONS: dict[str, Expansion] = {
    **{op: _of_float32(formula) for op, formula in _FORMULAS.items()},
    **{op: _of_integers(formula) for op, formula in _INTEGER_FORMULAS.items()},
    "ApproximateEqual": lambda attrs, x, y: tf.abs(x - y) < attrs["tolerance"].f,
    "TruncateMod": lambda attrs, x, y: tf.sign(x) * tf.math.floormod(tf.abs(x), tf.abs(y)),
}
