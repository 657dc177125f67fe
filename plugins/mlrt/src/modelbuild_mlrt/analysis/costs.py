"""How long operations take, in nanoseconds. With no measurement, an element counts as one."""

from __future__ import annotations

import math
from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from modelbuild_mlrt.analysis.loops import body_name
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import body, callees, functions, integer

#: On a call into the library: the cost of the operations that its function took in.
ESTIMATE = "_estimated_cost"

_SIZED_BY_OUTPUT = {
    "GatherV2",
    "ResourceGather",
    "SparseSegmentSum",
    "SparseSegmentMean",
    "SparseSegmentSqrtN",
}
_FREE = {"Shape", "StridedSlice", "Reshape", "ExpandDims", "Squeeze", "Const", tf.GET_RESOURCE}
_ASSUMED_ITERATIONS = 16


class Costs:
    def __init__(self, module: ModuleOp, recorded: Mapping[int, int] | None = None) -> None:
        """`recorded` holds measurements by op key. An op that never ran keeps its estimate."""
        self._functions = functions(module)
        self._recorded = recorded or {}
        self._totals: dict[str, int] = {}

    def of(self, op: Operation) -> int:
        kind = tf.kind_of(op)
        if tf.KEY in op.attributes and (key := integer(op.attributes[tf.KEY])) in self._recorded:
            return self._recorded[key]
        if ESTIMATE in op.attributes:
            return integer(op.attributes[ESTIMATE])
        if names := list(callees(op)):
            repeats = _ASSUMED_ITERATIONS if body_name(op) else 1
            return min(1 + repeats * max(map(self.of_function, names)), 2**40)
        if kind in _FREE:
            return 1
        if kind in _SIZED_BY_OUTPUT:
            return _size(op.results[0], op)
        if kind == "LookupTableFindV2":
            return _size(op.results[0], op) * (128 if op.attributes["Tin"] == tf.StringType() else 8)
        return 1 + sum(_size(value, op) for value in op.operands)

    def of_function(self, name: str) -> int:
        if name not in self._totals:
            self._totals[name] = sum(map(self.of, body(self._functions[name])))
        return self._totals[name]


def _size(value: SSAValue, user: Operation) -> int:
    """An unknown dimension counts as 1, and a tensor of unknown rank as the function's largest argument."""
    if isinstance(value.type, TensorType):
        return min(math.prod(max(1, size) for size in value.type.get_shape()), 2**40)
    function = user.parent_op()
    assert isinstance(function, FuncOp)
    return max((_size(each, user) for each in function.args if isinstance(each.type, TensorType)), default=1)
