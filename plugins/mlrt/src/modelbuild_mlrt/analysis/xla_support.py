"""Which ops XLA can compile for the CPU."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation

from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import callees
from modelbuild_mlrt.tf_internals import op_def, xla_kernels
from modelbuild_mlrt.translate.attributes import dtype_of, to_attr_value

# The shapes of their results depend on their inputs' values, which XLA handles only in part.
_DATA_DEPENDENT = (
    "Where",
    "Unique",
    "NonMaxSuppression",
    "DynamicPartition",
    "ListDiff",
    "Segment",
    "Bincount",
)
# XLA's kernels choose another zero point for a symmetric range.
_ROUNDED_DIFFERENTLY = ("FakeQuant",)


def xla_supports(op: Operation) -> bool:
    kind = tf.kind_of(op)
    if op_def(kind).is_stateful or any(word in kind for word in _DATA_DEPENDENT + _ROUNDED_DIFFERENTLY):
        return False
    dtypes = [dtype_of(value.type) for value in (*op.operands, *op.results)]
    if not all(dtype.is_bool or (dtype.is_numeric and not dtype.is_quantized) for dtype in dtypes):
        return False
    return any(
        all(_allows(constraint, op) for constraint in kernel.constraint) for kernel in xla_kernels(kind)
    )


def xla_supports_loop(module: ModuleOp) -> bool:
    """XLA compiles a loop's body once, so no shape in it may depend on the step."""
    ops = [op for op in module.walk() if tf.kind_of(op) and not any(callees(op))]
    types = [result.type for op in ops for result in op.results]
    is_static = all(isinstance(each, TensorType) and min(each.get_shape(), default=0) >= 0 for each in types)
    return is_static and all(map(xla_supports, ops))


def _allows(constraint: Any, op: Operation) -> bool:
    value = to_attr_value(op.attributes[constraint.name])
    return set(value.list.type if value.HasField("list") else [value.type]) <= {
        *constraint.allowed_values.list.type
    }
