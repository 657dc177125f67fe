"""A Keras model as one signature, with the names and order that the model has."""

from __future__ import annotations

import functools
import inspect
import re
import tempfile
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import Repairs
from modelbuild_tf.errors import cause
from modelbuild_tf.options import InputSpec, SourceOptions
from modelbuild_tf.repairs.unrolled_rnn import UnrolledRnn
from modelbuild_tf.sources.keras.custom_code import OWN_MODULES
from modelbuild_tf.sources.keras.loading import load_model, raise_own_error
from modelbuild_tf.sources.selection import declared_dtype, refined_shape, require_known
from modelbuild_tf.sources.source import Source
from modelbuild_tf.sources.traced import TracedSource, name_outputs


def load(path: Path, options: SourceOptions, repairs: Repairs, unroll: bool) -> Source:
    with tempfile.TemporaryDirectory() as scratch:
        model = load_model(path, options, repairs, Path(scratch))
    _fix_seeds(model)
    structure, specs = (
        _own_inputs(model) or _built_inputs(model, options.inputs) or _declared_inputs(options.inputs)
    )
    require_known("input", options.inputs, specs, "source.inputs")
    specs = {
        name: tf.TensorSpec(_input_shape(name, spec.shape, options.inputs.get(name)), spec.dtype)
        for name, spec in specs.items()
    }

    def call(*inputs: tf.Tensor) -> dict[str, Any]:
        given = tf.nest.pack_sequence_as(structure, list(inputs))
        is_spread = len(_required_arguments(model)) == len(specs) > 1
        outputs = model(*(given if is_spread else [given]), training=False)
        return name_outputs(outputs, _output_names(model))

    variables = [variable for layer in model._flatten_layers() if layer.built for variable in layer.variables]
    loaded = set(map(id, variables))
    names = {id(variable.value.handle): variable.path for variable in variables if hasattr(variable, "path")}
    source = TracedSource([], model, names, has_user_code=bool(options.python or options.lambdas))

    @functools.cache
    def trace() -> None:
        try:
            source.trace("serving_default", call, specs)
        except tf.errors.OperatorNotAllowedInGraphError:
            _convert_python_control_flow(model)
            source.trace("serving_default", call, specs)

    try:
        if unroll:
            repairs.apply(UnrolledRnn(trace), model)
        trace()
    except Exception as error:
        raise_own_error(error)
        given = ", ".join(f"{name} {spec.dtype.name} {spec.shape}" for name, spec in specs.items())
        raise BuildError(
            f"the model cannot be called on {given}: {_innermost_cause(error)}",
            hint="give the shapes and types that it takes under `source.inputs`",
            code="trace_failed",
            key="source",
        ) from error
    if any(id(weight) not in loaded for weight in model.weights):
        raise BuildError(
            f"{path} was saved before the model had all its weights, so some would be random",
            hint="call or train the model, and save it again",
            code="missing_variables",
            key="source",
        )
    return source


def _fix_seeds(model: Any) -> None:
    """Keras 3 does not save a layer's seed generator, and starts one that has no seed at random."""
    for place, layer in enumerate(model._flatten_layers()):
        for generator in (
            getattr(layer, "_seed_generators", ()) if getattr(layer, "seed", None) is None else ()
        ):
            generator.state.assign([place, 0])


def _input_shape(name: str, shape: tf.TensorShape, spec: InputSpec | None) -> tf.TensorShape:
    """A model that was built by a call records that call's batch, but takes any other."""
    if spec and spec.shape and shape.rank:
        shape = tf.TensorShape([None, *shape[1:]])
    return refined_shape(name, shape, spec)


def _convert_python_control_flow(model: Any) -> None:
    """Keras 3 does not apply AutoGraph, which a layer needs if it says `if tensor:`."""
    for layer in model._flatten_layers():
        if type(layer).call.__module__.split(".")[0] not in OWN_MODULES:
            layer.call = types.MethodType(tf.autograph.to_graph(type(layer).call), layer)


def _required_arguments(model: Any) -> list[str]:
    parameters = inspect.signature(model.call).parameters.values()
    required = (
        each for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD and each.default is each.empty
    )
    return [each.name for each in required if each.name != "training"]


#: How the model's argument is nested, and its tensors by name.
_Inputs = tuple[Any, dict[str, tf.TensorSpec]]


def _own_inputs(model: Any) -> _Inputs | None:
    """Those of a functional model, or of a Sequential that knows its input."""
    if not getattr(model, "inputs", None):
        return None
    is_sequential = type(model).__name__ == "Sequential" and len(model.inputs) == 1
    structure = model.inputs[0] if is_sequential else model.input
    tensors = name_outputs(structure, [_layer_name(tensor) for tensor in tf.nest.flatten(structure)])
    return structure, {name: tf.TensorSpec(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}


def _built_inputs(model: Any, declared: Mapping[str, InputSpec]) -> _Inputs | None:
    """Those of a subclassed model, which records the shapes of its first call, but not the types."""
    config = model.get_build_config() or {}
    shapes = config.get("input_shape") or next(iter(config.get("shapes_dict", {}).values()), None)
    if not shapes or len(_required_arguments(model)) > 1:
        return None
    structure = _as_specs(shapes)
    argument = next(iter(inspect.signature(model.call).parameters))
    tensors = name_outputs(structure, [argument] * len(tf.nest.flatten(structure)))
    if (
        len(declared) == len(tensors)
        and not isinstance(structure, dict)
        and not declared.keys() & tensors.keys()
    ):
        tensors = dict(zip(declared, tensors.values(), strict=True))
    specs = {}
    for name, tensor in tensors.items():
        has_shape = name in declared and declared[name].shape is not None
        specs[name] = tf.TensorSpec(
            None if has_shape else tensor.shape, declared_dtype(name, declared.get(name)) or tf.float32
        )
    return structure, specs


def _as_specs(shapes: Any) -> Any:
    if isinstance(shapes, Mapping):
        return {key: _as_specs(shape) for key, shape in shapes.items()}
    if any(isinstance(part, list | tuple | Mapping | tf.TensorShape) for part in shapes):
        return [_as_specs(shape) for shape in shapes]
    return tf.TensorSpec([None, *shapes[1:]])


def _declared_inputs(declared: Mapping[str, InputSpec]) -> _Inputs:
    if not declared or any(spec.shape is None for spec in declared.values()):
        raise BuildError(
            "the Keras model does not record the shapes of its inputs",
            hint="give each, in order: `source: {path: ..., inputs: {x: {shape: [1, 28], dtype: float32}}}`",
            code="unknown_shape",
            key="source",
        )
    specs = {
        name: tf.TensorSpec(spec.dimensions, declared_dtype(name, spec) or tf.float32)
        for name, spec in declared.items()
    }
    return [*specs.values()] if len(specs) > 1 else next(iter(specs.values())), specs


def _output_names(model: Any) -> list[str]:
    if type(model).__name__ == "Sequential":
        return [model.layers[-1].name]
    return [_layer_name(tensor) for tensor in getattr(model, "outputs", None) or ()]


def _layer_name(tensor: Any) -> str:
    return str(tensor._keras_history[0].name)


def _innermost_cause(error: Exception) -> str:
    """Keras and AutoGraph wrap a message in the call stack and the call's arguments."""
    text = (
        re.sub(r"\x1b\[\d+m", "", str(error))
        .split("rguments received by")[0]
        .removesuffix("Call a")
        .removesuffix("A")
    )
    return cause(Exception(re.split(r"\n\s+\w+Error: ", text)[-1]))
