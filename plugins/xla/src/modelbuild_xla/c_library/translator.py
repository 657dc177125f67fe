"""Walks the ops of a module, and has each one's rule write its C."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from modelbuild_xla.c_library.arrays import STORED_TYPES, Array, Shape, Unsupported
from modelbuild_xla.c_library.code import Code
from modelbuild_xla.dtypes import BY_MLIR
from modelbuild_xla.jaxlib_api import Operation, Value, ir

#: It takes the translator, the op and an array for each operand, and gives one for each result.
Rule = Callable[..., Array | Sequence[Array]]

# Longer expressions would only slow the compiler down.
_MOST_FUSED_WORK = 64


class Translator:
    def __init__(self, code: Code, rules: Mapping[str, Rule]) -> None:
        self.code = code
        #: Values whose buffers nothing else reads, so that their one user may write to them.
        self.overwritable: set[Value] = set()
        self._rules = rules
        self._arrays: dict[Value, Array] = {}

    def run(self, region: Any, arguments: Sequence[Array], *, may_store: bool = True) -> list[Array]:
        """Write a region's statements for these arguments, and give what it returns."""
        (block,) = region.blocks
        self._arrays.update(zip(block.arguments, arguments, strict=True))
        *body, terminator = (op.operation for op in block.operations)
        for op in body:
            for value, array in zip(op.results, self._apply(op), strict=True):
                is_fused = not array.work or not may_store or _is_read_once(value, array)
                self._arrays[value] = array if is_fused else self.code.stored(array)
        return [self._arrays[value] for value in terminator.operands]

    def scalars(self, region: Any, arguments: Sequence[str]) -> list[str]:
        """The results of a function of scalars, such as a reduction's, as expressions of these."""
        dtypes = [dtype_of(value) for value in region.blocks[0].arguments]
        arrays = [Array.filled((), dtype, text) for dtype, text in zip(dtypes, arguments, strict=True)]
        written = len(self.code.setup), len(self.code.statements)
        results = self.run(region, arrays, may_store=False)
        if written != (len(self.code.setup), len(self.code.statements)):
            raise Unsupported(f"{region.owner.name} has a body that is more than arithmetic on scalars")
        return [array.at(()) for array in results]

    def _apply(self, op: Operation) -> Sequence[Array]:
        if (rule := self._rules.get(op.name.removeprefix("stablehlo."))) is None:
            target = op.attributes.get("call_target_name")
            raise Unsupported(f"it has the op {op.name}" + (f" ({target.value})" if target else ""))
        for value in op.results:
            shape_of(value), dtype_of(value)
        results = rule(self, op, *(self._arrays[value] for value in op.operands))
        return [results] if isinstance(results, Array) else results


def _is_read_once(value: Value, array: Array) -> bool:
    """A user inside a loop would compute it at each turn."""
    users = [use.owner.operation for use in value.uses]
    is_beside = all(user.parent == value.owner.operation.parent for user in users)
    return len(users) <= 1 and is_beside and array.work < _MOST_FUSED_WORK


def shape_of(value: Value) -> Shape:
    if not isinstance(value.type, ir.RankedTensorType):
        raise Unsupported(f"it computes with {value.type}")
    if not value.type.has_static_shape:
        raise Unsupported("the size of one of its tensors depends on the data")
    return tuple(value.type.shape)


def dtype_of(value: Value) -> str:
    dtype = BY_MLIR.get(str(value.type.element_type))
    if dtype is None or dtype.numpy not in STORED_TYPES:
        raise Unsupported(f"it computes with {value.type.element_type}")
    return dtype.numpy
