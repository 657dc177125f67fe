"""One module for any batch, from compilations for three.

TensorFlow compiles for static shapes only. But a model's modules for different batches have the same ops,
and differ in numbers of the form `slope * batch + offset`. Two modules give that line, and the third must
lie on it. Each such dimension becomes dynamic, and each such attribute or constant is computed:

    reshape %x : tensor<11x4x2xf32> -> tensor<11x8xf32>
 -> dynamic_reshape %x, [batch, 8] : tensor<?x4x2xf32> -> tensor<?x8xf32>
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modelbuild import BuildError
from modelbuild_xla import modules
from modelbuild_xla.cleanup import does_nothing
from modelbuild_xla.dialects import to_stablehlo
from modelbuild_xla.jaxlib_api import Module, Operation, Type, Value, ir, stablehlo

# The last is far off, to show up a model that changes course at some size, as `x[:32]` does.
PROBE_BATCHES = (11, 13, 263)

#: The same op in each of the modules.
Versions = Sequence[Operation]


class _Irregular(Exception):
    """The modules differ in some other way."""


def generalize(probes: Sequence[Module], signature: str) -> Module:
    """Rewrite the first of the modules for `PROBE_BATCHES`, which share a context, and return it."""
    module, mains = probes[0], [modules.main_of(probe) for probe in probes]
    bodies = [list(modules.operations(main)) for main in mains]
    rows = [(ops, all(map(does_nothing, ops))) for ops in zip(*bodies, strict=False)]
    with modules.editing(module):
        _loosen(mains)
        batch = _Batch(mains[0])
        for ops, is_idle in rows:
            try:
                if is_idle:
                    modules.replace(ops[0], ops[0].operands)
                else:
                    _rewrite(ops, batch)
            except _Irregular:
                raise BuildError(
                    f"the batch of `{signature}` cannot stay dynamic: XLA compiles it differently for "
                    f"each size, starting at {ops[0].name}",
                    hint="remove `options.dynamic_batch`, and build a target for each batch size",
                    code="static_batch",
                    key="options.dynamic_batch",
                ) from None
        modules.update_type(mains[0])
        module.operation.attributes["jax.uses_shape_polymorphism"] = ir.BoolAttr.get(True)
    to_stablehlo(module)
    return module


class _Batch:
    """The batch size as a value of `main`, and what is computed from it."""

    def __init__(self, main: Operation) -> None:
        argument = next(each for each in main.arguments if each.type.rank and each.type.is_dynamic_dim(0))
        with ir.InsertionPoint.at_block_begin(main.entry_block):
            self._size = stablehlo.get_dimension_size(argument, 0)

    def line(self, samples: Sequence[ArrayLike], element: Type) -> Value:
        """The tensor that has these values at `PROBE_BATCHES`."""
        slope, offset = _fit(samples)
        size = stablehlo.broadcast_in_dim(modules.tensor_type(slope.shape, _int(32)), self._size, [])
        value = stablehlo.add(stablehlo.multiply(size, _constant(slope)), _constant(offset))
        return stablehlo.convert(modules.tensor_type(slope.shape, element), value)

    def sizes(self, samples: Sequence[Sequence[int]]) -> Value:
        return self.line([list(sample) for sample in samples], _int(32))

    def result_shape(self, ops: Versions) -> Value:
        return self.sizes([op.result.type.shape for op in ops])

    def attribute(self, ops: Versions, name: str) -> Value:
        return self.sizes([op.attributes[name] for op in ops])


def _fit(samples: Sequence[ArrayLike]) -> tuple[NDArray[Any], NDArray[Any]]:
    first, second, *_ = values = [np.asarray(sample, np.float64) for sample in samples]
    slope = np.rint((second - first) / (PROBE_BATCHES[1] - PROBE_BATCHES[0]))
    offset = np.rint(first - slope * PROBE_BATCHES[0])
    if not all(
        np.array_equal(slope * n + offset, value) for n, value in zip(PROBE_BATCHES, values, strict=True)
    ):
        raise _Irregular
    return np.asarray(slope, np.int32), np.asarray(offset, np.int32)


def _constant(value: NDArray[Any]) -> Value:
    return stablehlo.constant(ir.DenseElementsAttr.get(value))


def _int(width: int) -> Type:
    return ir.IntegerType.get_signless(width)


def _rewrite(ops: Versions, batch: _Batch) -> None:
    op = ops[0]
    if len({(each.name, len(each.operands), len(each.results), len(each.attributes)) for each in ops}) > 1:
        raise _Irregular
    same_attributes = all(
        each.attributes[name] == op.attributes[name] for each in ops for name in op.attributes
    )
    same_types = all(list(each.results.types) == list(op.results.types) for each in ops)
    form = _DYNAMIC_FORMS.get(op.name.removeprefix("stablehlo."))
    if same_attributes and (same_types or form is None or op.name == "stablehlo.gather"):
        _loosen(ops)
    elif form is None:
        raise _Irregular
    else:
        with ir.InsertionPoint(op):
            dynamic = form(ops, _common_type([each.result for each in ops]), batch)
        modules.replace(op, [dynamic])


def _loosen(ops: Versions) -> None:
    """Make dimensions that differ dynamic, in results and in the arguments of regions."""
    for values in zip(*map(_defined_by, ops), strict=True):
        values[0].set_type(_common_type(values))


def _defined_by(op: Operation) -> list[Value]:
    return [*op.results, *(value for region in op.regions for block in region for value in block.arguments)]


def _common_type(values: Sequence[Value]) -> Type:
    first, *others = types = [value.type for value in values]
    if all(other == first for other in others):
        return first
    if not all(isinstance(each, ir.RankedTensorType) and each.has_static_shape for each in types):
        raise _Irregular
    if any(other.rank != first.rank for other in others):
        raise _Irregular
    columns = zip(*(each.shape for each in types), strict=True)
    return modules.tensor_type(
        tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns), first.element_type
    )


def _same(ops: Versions, name: str) -> Any:
    if any(op.attributes[name] != ops[0].attributes[name] for op in ops):
        raise _Irregular
    return ops[0].attributes[name]


def _dynamic_constant(ops: Versions, result: Type, batch: _Batch) -> Value:
    values = [op.attributes["value"] for op in ops]
    if result.has_static_shape and str(result.element_type) in ("i32", "i64", "f32", "f64"):
        return batch.line([np.array(value) for value in values], result.element_type)
    if not all(value.is_splat and value.get_splat_value() == values[0].get_splat_value() for value in values):
        raise _Irregular
    scalar = ir.DenseElementsAttr.get_splat(
        modules.tensor_type((), result.element_type), values[0].get_splat_value()
    )
    return stablehlo.dynamic_broadcast_in_dim(result, stablehlo.constant(scalar), batch.result_shape(ops), [])


def _dynamic_broadcast(ops: Versions, result: Type, batch: _Batch) -> Value:
    dimensions = _same(ops, "broadcast_dimensions")
    return stablehlo.dynamic_broadcast_in_dim(result, ops[0].operands[0], batch.result_shape(ops), dimensions)


def _dynamic_reshape(ops: Versions, result: Type, batch: _Batch) -> Value:
    return stablehlo.dynamic_reshape(result, ops[0].operands[0], batch.result_shape(ops))


def _dynamic_iota(ops: Versions, result: Type, batch: _Batch) -> Value:
    return stablehlo.dynamic_iota(result, batch.result_shape(ops), _same(ops, "iota_dimension"))


def _dynamic_slice(ops: Versions, result: Type, batch: _Batch) -> Value:
    bounds = (batch.attribute(ops, name) for name in ("start_indices", "limit_indices", "strides"))
    return stablehlo.real_dynamic_slice(result, ops[0].operands[0], *bounds)


def _dynamic_window(ops: Versions, result: Type, batch: _Batch) -> Value:
    """Refinement knows this form, and makes it a dynamic_slice again."""
    operand, *indices = ops[0].operands
    one = modules.tensor_type((1,), _int(32))
    start = stablehlo.concatenate(
        [
            stablehlo.convert(
                one, stablehlo.reshape(modules.tensor_type((1,), index.type.element_type), index)
            )
            for index in indices
        ],
        0,
    )
    limit = stablehlo.add(start, batch.attribute(ops, "slice_sizes"))
    return stablehlo.real_dynamic_slice(
        result, operand, start, limit, _constant(np.ones(len(indices), np.int32))
    )


def _dynamic_gather(ops: Versions, result: Type, batch: _Batch) -> Value:
    sizes, numbers = batch.attribute(ops, "slice_sizes"), _same(ops, "dimension_numbers")
    return stablehlo.DynamicGatherOp(*ops[0].operands, sizes, numbers, results=[result]).result


def _dynamic_pad(ops: Versions, result: Type, batch: _Batch) -> Value:
    amounts = (
        batch.attribute(ops, name) for name in ("edge_padding_low", "edge_padding_high", "interior_padding")
    )
    return stablehlo.dynamic_pad(result, *ops[0].operands, *amounts)


_DYNAMIC_FORMS: dict[str, Callable[[Versions, Type, _Batch], Value]] = {
    "broadcast_in_dim": _dynamic_broadcast,
    "constant": _dynamic_constant,
    "dynamic_slice": _dynamic_window,
    "gather": _dynamic_gather,
    "iota": _dynamic_iota,
    "pad": _dynamic_pad,
    "reshape": _dynamic_reshape,
    "slice": _dynamic_slice,
}
