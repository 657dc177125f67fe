"""Applying `source.inputs` and `source.outputs` to a model's signatures."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild import BuildError, did_you_mean
from modelbuild_formats import listed
from modelbuild_tf.options import InputSpec, SourceOptions
from modelbuild_tf.sources.source import Entry, Input

_DTYPE_NAMES = ["bool", "string", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


def select(entries: list[Entry], options: SourceOptions) -> list[Entry]:
    specs = {short_name(name): spec for name, spec in options.inputs.items()}
    outputs = [short_name(name) for name in options.outputs]
    require_known("input", specs, [name for entry in entries for name in entry.inputs], "source.inputs")
    require_known("output", outputs, [name for entry in entries for name in entry.outputs], "source.outputs")
    selected = []
    for entry in entries:
        inputs = {name: _refine(name, port, specs.get(name)) for name, port in entry.inputs.items()}
        if inputs.keys() <= specs.keys():
            inputs = {name: inputs[name] for name in specs if name in inputs}
        kept = {name: entry.outputs[name] for name in outputs if name in entry.outputs}
        selected.append(replace(entry, inputs=inputs, outputs=kept or entry.outputs))
    return selected


def short_name(name: str) -> str:
    """A node's name stands for its first output."""
    return name.removesuffix(":0")


def require_known(noun: str, names: Iterable[str], known: Collection[str], key: str) -> None:
    for name in names:
        if name not in known:
            raise BuildError(
                f"the model has no {noun} `{name}`; it has {listed(known, 12) or 'none'}",
                hint=did_you_mean(name, known),
                code=f"unknown_{noun.replace(' ', '_')}",
                key=key,
            )


def declared_dtype(name: str, spec: InputSpec | None) -> tf.DType | None:
    if spec is None or spec.dtype is None:
        return None
    wanted = spec.dtype.lower().removeprefix("dt_").removeprefix("tf.")
    wanted = {"float": "float32", "half": "float16", "double": "float64", "int": "int32"}.get(wanted, wanted)
    if wanted not in _DTYPE_NAMES:
        raise _bad_input(
            name, "dtype", f"cannot have the type `{spec.dtype}`", did_you_mean(wanted, _DTYPE_NAMES)
        )
    return tf.as_dtype(wanted)


def refined_shape(name: str, shape: tf.TensorShape, spec: InputSpec | None) -> tf.TensorShape:
    declared = tf.TensorShape(spec and spec.dimensions)
    if not shape.is_compatible_with(declared):
        problem = f"has the shape {shape.as_list()} in the model, so it cannot be {declared.as_list()}"
        raise _bad_input(name, "shape", problem, "a shape can only fill in dimensions that are unknown")
    return shape.merge_with(declared)


def _refine(name: str, port: Input, spec: InputSpec | None) -> Input:
    if spec is None:
        return port
    if declared_dtype(name, spec) not in (None, port.dtype):
        raise _bad_input(
            name, "dtype", f"is {port.dtype.name} in the model, not {spec.dtype}", "remove `dtype`"
        )
    kind = spec.kind if port.kind == "parameter" else port.kind
    port = replace(port, shape=refined_shape(name, port.shape, spec), kind=kind)
    return port if spec.value is None else _bind(name, port, spec.value)


def _bind(name: str, port: Input, given: Any) -> Input:
    try:
        value = np.asarray(given, str if port.dtype == tf.string else port.dtype.as_numpy_dtype)
        if (port.dtype.is_integer or port.dtype.is_bool) and not np.array_equal(value, given):
            raise ValueError(given)
        if port.shape.is_fully_defined():
            value = np.broadcast_to(value, port.shape.as_list())
        port.shape.assert_is_compatible_with(value.shape)
    except (ValueError, TypeError, OverflowError) as error:
        problem = f"is {port.dtype.name} of shape {port.shape}, and cannot take the value {given!r:.60}"
        raise _bad_input(name, "value", problem, "give a value of that type and shape") from error
    return replace(port, value=np.char.encode(value).astype(object) if port.dtype == tf.string else value)


def _bad_input(name: str, key: str, problem: str, hint: str) -> BuildError:
    return BuildError(
        f"input `{name}` {problem}", hint=hint, code="invalid_input", key=f"source.inputs.{name}.{key}"
    )
