"""Signatures that take and give NumPy arrays, for a runtime that serves a model from Python."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modelbuild import did_you_mean
from modelbuild_formats.interface import Signature, Tensor
from modelbuild_formats.wording import shape_text


class SignatureFunction:
    """One entry point. Each of `inputs` and `outputs` has a `name`, a `dtype` and a `shape`."""

    def __init__(self, signature: Signature) -> None:
        self.name = signature.name
        self.inputs = signature.inputs
        self.outputs = signature.outputs
        self._input_names = {spec.name for spec in signature.inputs}

    def arguments(
        self, inputs: Mapping[str, ArrayLike], unnamed: tuple[object, ...] = ()
    ) -> list[NDArray[Any]]:
        """The inputs in order, each in its own type. They may share the caller's memory.

        Raises `TypeError` or `ValueError` for a wrong name, type or shape, and for any `unnamed` input.
        """
        if unnamed:
            example = ", ".join(f"{spec.name}=..." for spec in self.inputs)
            raise TypeError(f"`{self.name}` takes its inputs by name: call it with ({example})")
        if inputs.keys() != self._input_names:
            wanted = [spec.name for spec in self.inputs]
            raise TypeError(f"`{self.name}` takes the inputs {wanted}, not {list(inputs)}")
        return [_conform(inputs[spec.name], spec) for spec in self.inputs]

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(_describe, specs)) for specs in (self.inputs, self.outputs))
        return f"<{self.name}({inputs}) -> {outputs}>"


Function = TypeVar("Function", bound=SignatureFunction)


def by_name(functions: Iterable[Function]) -> Mapping[str, Function]:
    """A read-only mapping, whose `KeyError` says what there is to choose from."""
    return MappingProxyType(_Signatures({function.name: function for function in functions}))


class _Signatures(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise KeyError(f"the model has no signature `{name}`: {did_you_mean(str(name), self)}")


def _conform(value: ArrayLike, spec: Tensor) -> NDArray[Any]:
    array = _strings(value, spec) if spec.dtype == "string" else _numbers(value, spec)
    if (
        spec.shape is not None
        and spec.shape != array.shape
        and (
            array.ndim != len(spec.shape)
            or any(wanted not in (None, size) for wanted, size in zip(spec.shape, array.shape, strict=True))
        )
    ):
        raise ValueError(f"the input {_describe(spec)} cannot take shape {list(array.shape)}")
    return array


def _numbers(value: ArrayLike, spec: Tensor) -> NDArray[Any]:
    try:
        given = np.asarray(value)
    except ValueError:
        raise ValueError(f"the input {_describe(spec)} cannot take rows of different lengths") from None
    if given.dtype == spec.dtype:
        return given
    if given.dtype.kind in "OSU" or (given.dtype.kind == "c" and not spec.dtype.startswith("complex")):
        raise TypeError(f"the input {_describe(spec)} cannot take {given.dtype} values")
    with np.errstate(invalid="ignore"):
        array = given.astype(spec.dtype, order="C")
    if array.dtype.kind in "biu" and not np.array_equal(array, given):
        raise ValueError(f"the input {_describe(spec)} cannot hold these {given.dtype} values")
    return array


def _strings(value: ArrayLike, spec: Tensor) -> NDArray[Any]:
    given = np.asarray(value, dtype=object)
    items = [item.encode() if isinstance(item, str) else item for item in given.ravel().tolist()]
    if not all(isinstance(item, bytes) for item in items):
        raise TypeError(f"the input {_describe(spec)} takes only str and bytes")
    return np.array(items, dtype=object).reshape(given.shape)


def _describe(spec: Tensor) -> str:
    return f"{spec.name}: {spec.dtype}{'[...]' if spec.shape is None else shape_text(spec.shape)}"
