"""StableHLO as a `tf.model`: each signature is an XlaCallModule, which TFLite's converter takes apart."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import tensorflow as tf

from modelbuild_formats import Signature
from modelbuild_tf import TfDetails
from modelbuild_tf.toolkit import FrozenModel, FrozenSignature, Variable, save
from modelbuild_xla import jaxlib_api, shapes, tensorflow_api
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.sharding import remove_shardings
from modelbuild_xla.stablehlo_model import StableHloModel


def save_as_tf_model(model: StableHloModel, folder: Path) -> None:
    model.require_weights()
    for signature in model.interface.signatures:
        shapes.require_shapes(signature, dynamic_batch=False)

    with tf.Graph().as_default() as graph:
        handles = {
            tensor.name: tf.raw_ops.VarHandleOp(
                dtype=tensor.dtype, shape=tensor.shape, shared_name=tensor.name, name=tensor.name
            )
            for tensor in model.interface.state
        }
        signatures = {each.name: _add_signature(model, each, handles) for each in model.interface.signatures}
    variables = tuple(Variable(name, handle.op.name, model.state[name]) for name, handle in handles.items())
    details = TfDetails(tags=("serve",), aliases=model.interface.aliases)
    interface = dataclasses.replace(model.interface, details={}).with_details(details)
    save(FrozenModel(graph.as_graph_def(add_shapes=True), interface, signatures, variables), folder)


def _add_signature(
    model: StableHloModel, signature: Signature, handles: dict[str, tf.Tensor]
) -> FrozenSignature:
    entry, parameters = model.entries[signature.name], model.parameters(signature)
    feeds = {each.name: tf.compat.v1.placeholder(each.dtype, each.shape) for each in signature.inputs}
    state = parameters[len(feeds) :]
    values = [tf.raw_ops.ReadVariableOp(resource=handles[each.name], dtype=each.dtype) for each in state]
    returned = [*signature.outputs, *(parameters[position] for position in entry.updates)]
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in returned]
    results = tensorflow_api.call_module(_plain_module(model, signature), [*feeds.values(), *values], specs)

    writes = [
        tf.raw_ops.AssignVariableOp(resource=handles[parameters[position].name], value=value)
        for position, value in zip(entry.updates, results[len(signature.outputs) :], strict=True)
        if position >= len(feeds)
    ]
    with tf.control_dependencies(writes):
        fetches = {
            each.name: tf.identity(value).name
            for each, value in zip(signature.outputs, results, strict=False)
        }
    return FrozenSignature(
        {name: feed.name for name, feed in feeds.items()}, fetches, tuple(op.name for op in writes)
    )


def _plain_module(model: StableHloModel, signature: Signature) -> bytes:
    module = model.module(signature.name)
    with reporting_xla_errors(f"`{signature.name}` has no form that TensorFlow reads"):
        remove_shardings(module)
        return jaxlib_api.to_portable(module, jaxlib_api.stablehlo.get_current_version())
