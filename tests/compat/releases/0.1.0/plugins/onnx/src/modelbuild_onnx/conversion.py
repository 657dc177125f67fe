"""From a SavedModel to ONNX. Only a running stage imports this."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf
import tf2onnx

from modelbuild import BuildError
from modelbuild_formats import Signature

# tf2onnx walks sets of nodes, so what it writes depends on their addresses. A stage has a process to
# itself, with a fixed hash seed, so this makes equal models give equal bytes and touches nothing else.
tf2onnx.graph.Node.__hash__ = lambda node: hash(node.name)


def convert(folder: Path, signature: Signature, opset: int) -> onnx.ModelProto:
    """The signature as a model whose inputs and outputs have the source's names and order."""
    inputs, outputs = [port.name for port in signature.inputs], [port.name for port in signature.outputs]
    if both := set(inputs) & set(outputs):
        raise BuildError(f"ONNX cannot name both an input and an output `{min(both)}`", hint="rename one")
    saved = tf.saved_model.load(folder)
    function = tf.function(
        lambda *tensors: saved.signatures[signature.name](**dict(zip(inputs, tensors, strict=True)))
    )
    specs = [tf.TensorSpec(port.shape, port.dtype, port.name) for port in signature.inputs]
    model: onnx.ModelProto = tf2onnx.convert.from_function(function, specs, opset)[0]
    # tf2onnx only logs an op that it cannot convert, and leaves it in the graph.
    if unknown := sorted(set(_unknown_ops(model.graph))):
        raise BuildError(
            f"tf2onnx cannot convert {', '.join(unknown)}",
            hint="replace the layer, or try another opset",
            code="unsupported_op",
        )
    model.graph.output.sort(key=lambda port: outputs.index(port.name))
    return model


def _unknown_ops(graph: Any) -> Iterator[str]:
    for node in graph.node:
        if not onnx.defs.has(node.op_type, node.domain):
            yield node.op_type
        for attribute in node.attribute:
            yield from _unknown_ops(attribute.g)
