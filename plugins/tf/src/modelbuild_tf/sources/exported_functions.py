"""Functions of a TensorFlow 2 SavedModel's object, which need no signature."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_tf.errors import cause
from modelbuild_tf.graph.writing import Names
from modelbuild_tf.sources.traced import TracedSource, name_outputs

_KERAS_INTERNALS = {
    "keras_api",
    "signatures",
    "call_and_return_all_conditional_losses",
    "_default_save_signature",
}


def exported_function_names(meta_graph: Any) -> list[str]:
    """Dotted paths to the traced functions of the saved object and of its direct parts."""
    objects = meta_graph.object_graph_def.nodes
    names = []
    pending = [("", 0)] if objects else []
    for prefix, index in pending:
        for child in objects[index].children:
            found = objects[child.node_id]
            if child.local_name in _KERAS_INTERNALS:
                continue
            if found.function.concrete_functions or found.HasField("bare_concrete_function"):
                names.append(prefix + child.local_name)
            elif not prefix and found.user_object.identifier == "_generic_user_object":
                pending.append((f"{child.local_name}.", child.node_id))
    return sorted(names)


def load_exported_functions(path: Path, meta_graph: Any, names: Sequence[str]) -> TracedSource:
    try:
        root = tf.saved_model.load(str(path), tags=list(meta_graph.meta_info_def.tags))
    except Exception as error:
        raise BuildError(
            f"TensorFlow cannot rebuild the object in {path}: {cause(error)}",
            hint="use its signatures in place of `source.exported_names`",
            code="load_failed",
        ) from error
    source = TracedSource([], root)
    for name in names:
        found = root.signatures.get(name) or functools.reduce(getattr, name.split("."), root)
        _trace(source, name, getattr(found, "concrete_functions", [found]))
    return source


def _trace(source: TracedSource, name: str, traces: Sequence[Any]) -> None:
    # Keras saves each call twice, and `training=True` is never the one to ship.
    traces = [
        trace
        for trace in traces
        if True not in [leaf is True for leaf in tf.nest.flatten(trace.structured_input_signature)]
    ] or traces
    inputs = [
        [
            leaf
            for leaf in tf.nest.flatten(trace.structured_input_signature)
            if isinstance(leaf, tf.TensorSpec)
        ]
        for trace in traces
    ]
    if len({tuple((spec.dtype, str(spec.shape)) for spec in specs) for specs in inputs}) != 1:
        raise BuildError(
            f"`{name}` was traced for {len(traces)} kinds of input, so it is unclear which to use",
            hint="give the function an `input_signature`, or save it as a signature",
            code="ambiguous_function",
            key="source.exported_names",
        )
    function, distinct = traces[0], Names()

    def call(*tensors: tf.Tensor) -> dict[str, Any]:
        remaining = iter(tensors)
        args, kwargs = tf.nest.map_structure(
            lambda leaf: next(remaining) if isinstance(leaf, tf.TensorSpec) else leaf,
            function.structured_input_signature,
        )
        return name_outputs(function(*args, **kwargs))

    source.trace(
        name,
        call,
        {distinct.claim(spec.name or "input"): tf.TensorSpec(spec.shape, spec.dtype) for spec in inputs[0]},
    )
