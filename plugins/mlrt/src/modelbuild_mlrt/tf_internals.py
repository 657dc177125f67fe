"""Every use that this plugin makes of TensorFlow's private APIs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef, FunctionDefLibrary
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import cancellation, context
from tensorflow.python.eager.core import _NotOkStatusException as KernelFailure
from tensorflow.python.framework import kernels, op_def_registry
from tensorflow.python.framework.ops import EagerTensor
from tensorflow.python.grappler import tf_optimizer

__all__ = [
    "AttrValue", "ConfigProto", "EagerTensor", "FunctionDef", "FunctionDefLibrary", "GraphDef",
    "KernelFailure", "NodeDef", "TensorProto",
]  # fmt: skip

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


def op_def(op: str) -> Any:
    """The registered OpDef, or None."""
    return op_def_registry.get(op)


def execute(
    op: str, inputs: Sequence[Any], attributes: tuple[Any, ...], num_outputs: int, stopper: Any = None
) -> list[Any]:
    """Run an op or a registered function on the CPU, with the GIL released. Raises `KernelFailure`.

    `inputs` are eager tensors or arrays, and `attributes` alternates names and values.
    """
    handle = _context()._handle  # First, since no tensor can be made without it.
    tensors = [value if type(value) is EagerTensor else EagerTensor(value, CPU) for value in inputs]
    outputs: list[Any]
    if stopper is None:
        outputs = pywrap_tfe.TFE_Py_Execute(handle, CPU, op, tensors, attributes, num_outputs)
    else:
        manager = stopper._impl
        outputs = pywrap_tfe.TFE_Py_ExecuteCancelable(
            handle, CPU, op, tensors, attributes, manager, num_outputs
        )
    return outputs


def new_cancellation() -> Any:
    """Its `start_cancel` stops what `execute` was given it for."""
    return cancellation.CancellationManager()


def has_started() -> bool:
    """Whether this process, or one that it was forked from, has started TensorFlow's threads."""
    return bool(getattr(context.context_safe(), "_initialized", False))


def to_tensor(array: Any) -> Any:
    """An eager tensor, which may share the array's memory."""
    _context()
    return EagerTensor(array, CPU)


def view(tensor: Any) -> Any:
    """An eager tensor's value, which may share its memory: an array, or a scalar for rank 0."""
    return tensor._numpy()


def add_function(function: FunctionDef) -> None:
    _context().add_function_def(function)


def remove_function(name: str) -> None:
    _context().remove_function(name)


def kernel_group(op: str, attributes: tuple[Any, ...]) -> str:
    """The function in which TensorFlow wraps an op to run it eagerly, whatever its other attributes.

    It keeps a kernel for every set of attributes that it has run, until `forget_kernels` of this name.
    """
    values, definition = dict(zip(attributes[::2], attributes[1::2], strict=True)), op_def(op)
    lists = [each.type_list_attr for each in (*definition.input_arg, *definition.output_arg)]
    sizes = "".join(f"_{name}_{len(values[name])}" for name in lists if name)
    return f"__wrapped__{op}{sizes}_device_{CPU}"


def forget_kernels(group: str) -> None:
    """Those that are still needed are made again when they are next run."""
    if _context().has_function(group):
        remove_function(group)


@cache
def has_kernel(op: str) -> bool:
    return bool(kernels.get_registered_kernels_for_op(op).kernel)


@cache
def xla_kernels(op: str) -> list[Any]:
    """The KernelDefs with which XLA can compile an op for the CPU."""
    execute("NoOp", [], (), 0)  # The first op that runs has them registered.
    registered = kernels.get_registered_kernels_for_op(op).kernel
    return [kernel for kernel in registered if kernel.device_type == "XLA_CPU_JIT"]


def run_grappler(graph_def: GraphDef, fetches: Sequence[str], config: ConfigProto) -> GraphDef:
    meta_graph = MetaGraphDef(graph_def=graph_def)
    meta_graph.collection_def["train_op"].node_list.value.extend(fetches)
    return tf_optimizer.OptimizeGraph(config, meta_graph)


@cache
def _context() -> Any:
    context.ensure_initialized()
    return context.context()
