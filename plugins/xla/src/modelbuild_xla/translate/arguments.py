"""The flags that describe the arguments and results of `main`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from modelbuild import UsageError, did_you_mean
from modelbuild_xla.dtypes import BY_ENUM

# So that a size in bytes fits 63 bits.
_MOST_ELEMENTS = 2**58
_KINDS = ("parameter", "resource")
_UNSUPPORTED_DTYPES = ("DT_INVALID", "DT_STRING", "DT_RESOURCE", "DT_VARIANT")


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    #: The name of a DataType, or nothing to keep the module's.
    dtype: str = ""
    is_resource: bool = False


@dataclass(frozen=True)
class GraphPorts:
    """Where a GraphDef begins and ends."""

    as_function: bool
    inputs: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[str, ...]
    results: tuple[str, ...]
    control_outputs: tuple[str, ...]


def parse_arguments(
    shapes_flag: str, dtypes_flag: str, kinds_flag: str, *, typed: bool
) -> tuple[Argument, ...]:
    """When `typed`, each argument needs a dtype. With no shapes, those that have a dtype are scalars."""
    shapes, dtypes, kinds = parse_shapes(shapes_flag), parse_dtypes(dtypes_flag), _parse_kinds(kinds_flag)
    shapes = shapes or [()] * len(dtypes)
    dtypes = dtypes or [""] * (0 if typed else len(shapes))
    kinds = kinds or ["parameter"] * len(shapes)
    if not len(shapes) == len(dtypes) == len(kinds):
        raise UsageError(
            "input shapes, dtypes and types/kinds must be of the same length, "
            f"but got {len(shapes)}, {len(dtypes)}, and {len(kinds)}",
            hint="give each argument in -tf-input-shapes, -tf-input-data-types and -tf-xla-input-types",
        )
    return tuple(map(Argument, shapes, dtypes, [kind == "resource" for kind in kinds]))


def parse_shapes(flag: str) -> list[tuple[int, ...]]:
    return [_parse_shape(index, entry.strip()) for index, entry in enumerate(_split(flag, ":"))]


def _parse_shape(index: int, entry: str) -> tuple[int, ...]:
    if entry in ("", "*"):
        return ()
    if not re.fullmatch(r"\d{1,18}(\s*,\s*\d{1,18})*", entry, re.ASCII):
        raise UsageError(
            f"invalid shape at index {index}: {entry}",
            hint="write known sizes, as in -tf-input-shapes=2,3:4; an empty entry is a scalar",
        )
    shape = tuple(map(int, entry.split(",")))
    if math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        message = f"invalid shape at index {index}: {entry} has more elements than XLA can count"
        raise UsageError(message, hint="give smaller sizes in -tf-input-shapes")
    return shape


def parse_dtypes(flag: str) -> list[str]:
    dtypes = _split(flag, ",")
    for index, dtype in enumerate(dtypes):
        if dtype in BY_ENUM:
            continue
        if dtype.removesuffix("_REF") in (*_UNSUPPORTED_DTYPES, *BY_ENUM):
            hint = (
                "give a numeric dtype; for a variable, that of its value, with -tf-xla-input-types=resource"
            )
            raise UsageError(f"unsupported dtype at index {index}: {dtype}", hint=hint)
        raise UsageError(f"invalid dtype at index {index}: {dtype}", hint=did_you_mean(dtype, BY_ENUM))
    return dtypes


def _parse_kinds(flag: str) -> list[str]:
    kinds = _split(flag, ",")
    for index, kind in enumerate(kinds):
        if kind not in _KINDS:
            message = f"unsupported TF/XLA argument kind at index {index}: {kind}"
            raise UsageError(message, hint="write `parameter` or `resource`")
    return kinds


def _split(flag: str, separator: str) -> list[str]:
    return flag.split(separator) if flag else []
