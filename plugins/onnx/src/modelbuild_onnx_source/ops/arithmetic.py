"""Arithmetic and logic."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from modelbuild_onnx_source.translation.table import op
from modelbuild_onnx_source.translation.values import Value, constant, elementwise

#: Runtimes store these types, but have few kernels that compute in them.
_WIDER = {tf.int8: tf.int32, tf.uint8: tf.int32, tf.int16: tf.int32, tf.uint16: tf.int32, tf.uint32: tf.int64}
_LARGEST_UNROLLED_POWER = 8


def widened(x: Value) -> Value:
    return x.cast(_WIDER.get(x.dtype, x.dtype))


def arithmetic(function: Callable[..., tf.Tensor], *operands: Value) -> Value:
    """Compute narrow integers in a wider type. Casting the result back wraps as they would have."""
    result = elementwise(function, *map(widened, operands))
    return result if result.dtype == tf.bool else result.cast(operands[0].dtype)


def _unary(function: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[Value], Value]:
    def translate(x: Value) -> Value:
        return arithmetic(function, x)

    return translate


def _chained(function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> Callable[..., Value]:
    def translate(*operands: Value) -> Value:
        return functools.reduce(functools.partial(arithmetic, function), operands)

    return translate


for _name, _function in {
    "Abs": tf.abs,
    "Acos": tf.acos,
    "Acosh": tf.acosh,
    "Asin": tf.asin,
    "Asinh": tf.asinh,
    "Atan": tf.atan,
    "Atanh": tf.atanh,
    "BitwiseNot": lambda x: -1 - x,
    "Ceil": tf.math.ceil,
    "Cos": tf.cos,
    "Cosh": tf.cosh,
    "Erf": tf.math.erf,
    "Exp": tf.exp,
    "Floor": tf.floor,
    "IsNaN": tf.math.is_nan,
    "Log": tf.math.log,
    "Neg": tf.negative,
    "Not": tf.logical_not,
    "Round": tf.round,
    "Sign": tf.sign,
    "Sin": tf.sin,
    "Sinh": tf.sinh,
    "Sqrt": tf.sqrt,
    "Tan": tf.tan,
}.items():
    op(_name)(_unary(_function))

for _name, _function in {
    "Add": tf.add,
    "And": tf.logical_and,
    "BitwiseAnd": tf.bitwise.bitwise_and,
    "BitwiseOr": tf.bitwise.bitwise_or,
    "BitwiseXor": tf.bitwise.bitwise_xor,
    "Equal": tf.equal,
    "Greater": tf.greater,
    "GreaterOrEqual": tf.greater_equal,
    "Less": tf.less,
    "LessOrEqual": tf.less_equal,
    "Max": tf.maximum,
    "Min": tf.minimum,
    "Or": tf.logical_or,
    "Sub": tf.subtract,
    "Sum": tf.add,
    "Xor": tf.not_equal,
}.items():
    op(_name)(_chained(_function))


@op("Expm1")
def expm1(x: Value) -> Value:
    """Infinity and NaN are their own results, which TFLite's Exp and Log do not give."""
    return x.map(lambda tensor: tf.where(tensor < np.inf, tf.math.expm1(tensor), tensor))


@op("Log1p")
def log1p(x: Value) -> Value:
    return x.map(lambda tensor: tf.where(tensor < np.inf, tf.math.log1p(tensor), tensor))


@op("Mean")
def mean(*operands: Value) -> Value:
    return _chained(tf.add)(*operands).map(lambda total: total / len(operands))


@op("Mul")
def mul(a: Value, b: Value) -> Value:
    return _square(a) if a is b else arithmetic(tf.multiply, a, b)


@op("Div")
def div(a: Value, b: Value) -> Value:
    if a.dtype.is_integer:
        return arithmetic(tf.truncatediv, a, b)
    if b.made_by("Sqrt"):
        return elementwise(tf.multiply, a, reciprocal(b))
    return elementwise(tf.realdiv, a, b)


@op("Reciprocal")
def reciprocal(x: Value) -> Value:
    """Of a root, this ends a layer norm. Rsqrt has integer kernels, where Sqrt and Div quantize badly."""
    if under_root := x.made_by("Sqrt"):
        return x.like(tf.math.rsqrt(*under_root))
    return x.map(lambda tensor: 1 / tensor)


@op("Pow")
def power(x: Value, exponent: Value) -> Value:
    number: Any = exponent.number if exponent.rank <= x.rank else None
    if number == 2:
        return _square(x)
    if number in range(1, _LARGEST_UNROLLED_POWER + 1):
        return _chained(tf.multiply)(*[x] * int(number))
    if number in (0.5, -0.5) and x.dtype.is_floating:
        return x.map(tf.sqrt if number > 0 else tf.math.rsqrt)
    dtype = exponent.dtype if x.dtype.is_integer and exponent.dtype.is_floating else x.dtype
    return arithmetic(tf.pow, x.cast(dtype), exponent.cast(dtype)).cast(x.dtype)


def _square(x: Value) -> Value:
    if x.dtype.is_floating and (operands := x.made_by("Sub")):
        return x.like(tf.math.squared_difference(*operands))
    return arithmetic(lambda tensor: tensor * tensor, x)


@op("Mod")
def mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    def truncated(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        rest = tf.math.floormod(tf.maximum(x, -x), tf.maximum(y, -y))
        return tf.where(x < 0, -rest, rest)

    return arithmetic(truncated if fmod else tf.math.floormod, a, b)


@op("BitShift")
def bit_shift(x: Value, y: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    def shift(numbers: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        is_within = (places >= 0) & (places < 8 * x.dtype.size)
        places = tf.where(is_within, places, tf.zeros([], places.dtype))
        if direction == "LEFT":
            powers = tf.constant((1 << np.arange(64)).astype(numbers.dtype.as_numpy_dtype))
            shifted = numbers * tf.gather(powers, tf.cast(places, tf.int32))
            return tf.where(is_within, shifted, tf.zeros([], numbers.dtype))
        sign = tf.zeros_like(numbers) if numbers.dtype.is_unsigned else -tf.cast(numbers < 0, numbers.dtype)
        return tf.where(is_within, tf.bitwise.right_shift(numbers, places), sign)

    return arithmetic(shift, x, y)


@op("IsInf")
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative and detect_positive:
        return x.map(tf.math.is_inf)
    wanted = np.inf if detect_positive else -np.inf if detect_negative else np.nan
    return elementwise(tf.equal, x, constant(wanted, x.dtype))


@op("Where")
def where(condition: Value, x: Value, y: Value) -> Value:
    if condition.is_constant and condition.data.size and (condition.data.all() or not condition.data.any()):
        chosen = x if condition.data.all() else y
        others = (value.with_rank(chosen.rank) for value in (condition, x, y) if value.rank <= chosen.rank)
        fits = [all(dim in (1, own) for dim, own in zip(v.shape, chosen.shape, strict=True)) for v in others]
        if fits == [True] * 3:
            return chosen
    return elementwise(tf.where, condition, widened(x), widened(y)).cast(x.dtype)


@op("Cast", limits="not to or from strings, or types of under 8 bits or float8")
def cast(x: Value, *, to: tf.DType, saturate: int = 1, round_mode: str = "up") -> Value:
    """`saturate` and `round_mode` are about float8 results, which are refused."""
    result = x.cast(to)
    return result.cast(result.dtype)


@op("CastLike")
def cast_like(x: Value, target: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return x.cast(target.dtype)


@op("BitCast")
def bit_cast(x: Value, *, to: tf.DType) -> Value:
    return x.cast(tf.uint8 if x.dtype == tf.bool else x.dtype).map(lambda tensor: tf.bitcast(tensor, to))


@op("Identity")
def identity(x: Any) -> Any:
    return x
