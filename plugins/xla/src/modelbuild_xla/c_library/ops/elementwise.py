"""Ops that compute each element from the same element of their operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from modelbuild_xla.c_library.arrays import (
    HALVES,
    STORED_TYPES,
    Array,
    Index,
    Unsupported,
    c_type,
    computed_as,
    loaded,
    stored,
)
from modelbuild_xla.c_library.translator import Rule, Translator, dtype_of, shape_of
from modelbuild_xla.jaxlib_api import Operation, stablehlo

# In these, `type` is a dtype's name. `c` and `f` make libm's name for it, as in cexpf.
_NUMBERS = {"add": "{0} + {1}", "subtract": "{0} - {1}", "multiply": "{0} * {1}", "negate": "-{0}"}
_ORDERED = {
    "maximum": "max_{type}({0}, {1})",
    "minimum": "min_{type}({0}, {1})",
    "clamp": "min_{type}(max_{type}({1}, {0}), {2})",
    "sign": "sign_{type}({0})",
}
_BITS = {"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}"}
_BOOLEANS = {**_ORDERED, **_BITS, "add": "{0} | {1}", "multiply": "{0} & {1}", "not": "!{0}"}
_INTEGERS = {
    **_NUMBERS,
    **_ORDERED,
    **_BITS,
    "not": "~{0}",
    "abs": "abs_{type}({0})",
    "count_leading_zeros": "leading_zeros_{type}({0})",
    "divide": "divide_{type}({0}, {1})",
    "popcnt": "ones_{type}({0})",
    "power": "power_{type}({0}, {1})",
    "remainder": "remainder_{type}({0}, {1})",
    "shift_left": "shift_left_{type}({0}, {1})",
    "shift_right_arithmetic": "shift_signed_{type}({0}, {1})",
    "shift_right_logical": "shift_right_{type}({0}, {1})",
}
_COMPLEX = {
    **_NUMBERS,
    "abs": "cabs{f}({0})",
    "cosine": "{c}cos{f}({0})",
    "divide": "{0} / {1}",
    "exponential": "{c}exp{f}({0})",
    "imag": "cimag{f}({0})",
    "log": "{c}log{f}({0})",
    "logistic": "1 / (1 + {c}exp{f}(-{0}))",
    "power": "{c}pow{f}({0}, {1})",
    "real": "creal{f}({0})",
    "rsqrt": "1 / {c}sqrt{f}({0})",
    "sine": "{c}sin{f}({0})",
    "sqrt": "{c}sqrt{f}({0})",
    "tan": "{c}tan{f}({0})",
    "tanh": "{c}tanh{f}({0})",
}
_DOUBLES = {
    **_COMPLEX,
    **_ORDERED,
    "abs": "fabs{f}({0})",
    "atan2": "atan2{f}({0}, {1})",
    "cbrt": "cbrt{f}({0})",
    "ceil": "ceil{f}({0})",
    "complex": "__builtin_complex({0}, {1})",
    "exponential_minus_one": "expm1{f}({0})",
    "floor": "floor{f}({0})",
    "is_finite": "fabs{f}({0}) < INFINITY",
    "log_plus_one": "log1p{f}({0})",
    "remainder": "fmod{f}({0}, {1})",
    "round_nearest_afz": "round{f}({0})",
    "round_nearest_even": "rint{f}({0})",
}
_FLOATS = {
    **_DOUBLES,
    "exponential": "exp_float32({0})",
    "logistic": "1 / (1 + exp_float32(-{0}))",
    "tanh": "tanh_float32({0})",
}
_BY_DTYPE = {
    "bool": _BOOLEANS,
    **dict.fromkeys(["float32", *HALVES], _FLOATS),
    "float64": _DOUBLES,
    **dict.fromkeys(["complex64", "complex128"], _COMPLEX),
}
_COMPARISONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}


def mapped(arrays: Sequence[Array], dtype: str, function: Callable[..., str]) -> Array:
    """`function` takes an element of each array. A scalar among them stands for all of its elements."""

    def at(index: Index) -> str:
        elements = (array.at(index if array.shape else ()) for array in arrays)
        return f"(({c_type(dtype)})({function(*elements)}))"

    shape = max((array.shape for array in arrays), key=len)
    return Array(shape, dtype, at, 1 + sum(array.work for array in arrays))


def converted(array: Array, dtype: str) -> Array:
    if dtype == array.dtype:
        return array
    if dtype == "bool":
        return mapped([array], dtype, "{} != 0".format)
    if "int" in dtype and array.dtype.startswith(("float", "bfloat", "complex")):
        return mapped([array], dtype, f"saturate_{dtype}({{}})".format)
    return mapped([array], dtype, lambda element: loaded(stored(element, dtype), dtype))


def _arithmetic(translator: Translator, op: Operation, *operands: Array) -> Array:
    dtype = operands[0].dtype
    template = _BY_DTYPE.get(dtype, _INTEGERS).get(op.name.removeprefix("stablehlo."))
    if template is None:
        raise Unsupported(f"it has the op {op.name} for {dtype}")
    names = {
        "type": computed_as(dtype),
        "c": "c" * dtype.startswith("complex"),
        "f": "f" * c_type(dtype).startswith("float"),
    }
    return mapped(operands, dtype_of(op.result), lambda *elements: template.format(*elements, **names))


def _compare(translator: Translator, op: Operation, left: Array, right: Array) -> Array:
    sign = _COMPARISONS[stablehlo.ComparisonDirectionAttr(op.attributes["comparison_direction"]).value]
    is_total = "float" in left.dtype and "TOTALORDER" in str(op.attributes.get("compare_type"))
    key = f"order_{computed_as(left.dtype)}" if is_total else ""
    return mapped([left, right], "bool", lambda a, b: f"{key}({a}) {sign} {key}({b})")


def _select(translator: Translator, op: Operation, *operands: Array) -> Array:
    dtype = operands[1].dtype
    return mapped(operands, dtype, f"select_{computed_as(dtype)}({{}}, {{}}, {{}})".format)


def _convert(translator: Translator, op: Operation, array: Array) -> Array:
    return converted(array, dtype_of(op.result))


def _bitcast(translator: Translator, op: Operation, array: Array) -> Array:
    dtype, code = dtype_of(op.result), translator.code
    if np.dtype(dtype).itemsize != np.dtype(array.dtype).itemsize:
        result = code.scratch(shape_of(op.result), dtype)
        code.write(result, code.stored(array))
        return result
    types = f"{STORED_TYPES[array.dtype]}, {STORED_TYPES[dtype]}"
    return mapped(
        [array], dtype, lambda each: loaded(f"BITCAST({types}, {stored(each, array.dtype)})", dtype)
    )


def _map(translator: Translator, op: Operation, *operands: Array) -> Array:
    arrays = [translator.code.cheap(array) for array in operands]
    return mapped(arrays, dtype_of(op.result), lambda *each: translator.scalars(op.regions[0], each)[0])


RULES: dict[str, Rule] = {
    **dict.fromkeys([*_INTEGERS, *_DOUBLES], _arithmetic),
    "bitcast_convert": _bitcast,
    "compare": _compare,
    "convert": _convert,
    "map": _map,
    "select": _select,
}
