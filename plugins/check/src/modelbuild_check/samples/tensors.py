"""Holding the user's arrays to the names, types and shapes of a model's inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError, did_you_mean
from modelbuild_data.toolkit import LABELS as LABELS
from modelbuild_data.toolkit import UNNAMED
from modelbuild_formats import Signature, Tensor, listed, shape_text

T = TypeVar("T")


def numpy_type(tensor: Tensor) -> np.dtype[Any]:
    """The type in which a `samples` folder holds this tensor."""
    return np.dtype({"string": "S", "bfloat16": "float32"}.get(tensor.dtype, tensor.dtype))


def fits(shape: Sequence[int], wanted: Sequence[int | None] | None) -> bool:
    if wanted is None:
        return True
    return len(shape) == len(wanted) and all(w in (None, size) for size, w in zip(shape, wanted, strict=True))


def by_input_name(given: Mapping[str, T], signature: Signature) -> dict[str, T]:
    """Everything that was given, with a lone input's unnamed array named. No input may be missing."""
    named = dict(given)
    wanted = [tensor.name for tensor in signature.inputs]
    if len(wanted) == 1 and named.keys() - {LABELS} == {UNNAMED}:
        named[wanted[0]] = named.pop(UNNAMED)
    if missing := [name for name in wanted if name not in named]:
        found = "one unnamed array" if named.keys() == {UNNAMED} else listed(named) or "no arrays"
        spare = named.keys() - {*wanted, LABELS, UNNAMED}
        guess = did_you_mean(min(spare), missing) if spare else ""
        raise BuildError(
            f"nothing is given for {listed(missing)}: found {found}; "
            f"the model takes {_inputs(signature.inputs)}",
            hint=f"for `{min(spare)}`, {guess}"
            if guess.endswith("?")
            else f"name each array after its input: `np.savez(path, **{{{missing[0]!r}: array}})`",
            code="bad_samples",
        )
    return named


def converted(array: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
    """The array in the input's type, where that loses nothing but float precision."""
    wanted = numpy_type(tensor)
    if tensor.scale is not None and array.dtype.kind == "f":
        wanted = np.dtype(np.float32)  # Real values, which the runner quantizes.
    if wanted.kind == "S":
        if array.dtype.kind not in "SU":
            raise _wrong_type(array, tensor)
        return np.asarray(np.char.encode(array, "utf-8")) if array.dtype.kind == "U" else array
    if array.dtype.kind not in ("biufc" if wanted.kind == "c" else "biuf"):
        raise _wrong_type(array, tensor)
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(wanted, copy=False)
    lost = np.isfinite(result) != np.isfinite(array) if wanted.kind in "fc" else result != array
    if lost.any():
        raise _wrong_type(array, tensor, f", which cannot hold {array[lost].flat[0]}")
    return result


def wrong_shape(found: str, tensor: Tensor, hint: str) -> BuildError:
    return BuildError(
        f"`{tensor.name}` {found}, but the model takes {shape_text(tensor.shape)}",
        hint=hint,
        code="bad_samples",
    )


def _wrong_type(array: NDArray[Any], tensor: Tensor, detail: str = "") -> BuildError:
    found = "string" if array.dtype.kind in "SU" else array.dtype.name
    return BuildError(
        f"`{tensor.name}` is {found}, but the model takes {tensor.dtype}{detail}",
        hint="give the values that the model gets in use, after any preprocessing",
        code="bad_samples",
    )


def _inputs(tensors: Iterable[Tensor]) -> str:
    return ", ".join(f"`{tensor.name}` {tensor.dtype} {shape_text(tensor.shape)}" for tensor in tensors)
