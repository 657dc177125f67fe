"""Applying `source.inputs` and `source.outputs` to a module."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from modelbuild import UsageError, did_you_mean
from modelbuild_formats import Signature, Tensor, shape_text
from modelbuild_tf import InputSpec
from modelbuild_xla import modules, shapes
from modelbuild_xla.jaxlib_api import Module, Operation, Type, Value, func, ir, stablehlo
from modelbuild_xla.source.settings import Ports
from modelbuild_xla.stablehlo_model import Entry


def check_names(ports: Ports, signatures: Sequence[Signature]) -> None:
    for side, wanted in (("inputs", ports.inputs), ("outputs", ports.outputs)):
        known = [tensor.name for signature in signatures for tensor in getattr(signature, side)]
        for name in wanted:
            if name not in known:
                message = f"the module has no {side[:-1]} `{name}`"
                raise UsageError(message, hint=did_you_mean(name, known), key=f"source.{side}")


def apply_ports(ports: Ports, signature: Signature, entry: Entry) -> tuple[Signature, Entry]:
    """Declared inputs come first, less those bound to a value. Only declared outputs stay."""
    inputs = [_declared(tensor, ports.inputs.get(tensor.name, InputSpec())) for tensor in signature.inputs]
    bound = {name: each.value for name, each in ports.inputs.items() if each.value is not None}
    names = [tensor.name for tensor in inputs]
    arguments = [at for at in _positions(names, [*ports.inputs, *names]) if names[at] not in bound]
    output_names = [tensor.name for tensor in signature.outputs]
    results = _positions(output_names, ports.outputs) or list(range(len(output_names)))

    module = entry.module()
    main = modules.main_of(module)
    parameters = [*arguments, *range(len(inputs), len(main.arguments))]
    updates = [(len(output_names) + index, at) for index, at in enumerate(entry.updates) if at in parameters]
    sizes = [tensor.shape for tensor in inputs] + [None] * len(entry.variables)
    with modules.editing(module):
        values = {
            at: _value(tensor, bound[tensor.name]) for at, tensor in enumerate(inputs) if tensor.name in bound
        }
        _wrap_main(module, parameters, values, [*results, *(result for result, _ in updates)])
    module = shapes.specialize(module, [sizes[at] for at in parameters])

    chosen = Signature(
        signature.name, tuple(inputs[at] for at in arguments), tuple(signature.outputs[at] for at in results)
    )
    chosen = shapes.with_result_shapes(chosen, module)
    return chosen, Entry.of(module, entry.variables, [parameters.index(at) for _, at in updates])


def _positions(names: list[str], wanted: Iterable[str]) -> list[int]:
    return [names.index(name) for name in dict.fromkeys(wanted) if name in names]


def _declared(tensor: Tensor, declared: InputSpec) -> Tensor:
    key = f"source.inputs.{tensor.name}"
    if declared.dtype not in (None, tensor.dtype):
        message = f"`{tensor.name}` is {tensor.dtype} in the module, not {declared.dtype}"
        raise UsageError(message, hint="remove `dtype`", key=f"{key}.dtype")
    kind = "resource" if "resource" in (declared.kind, tensor.kind) else "parameter"
    shape = declared.dimensions
    if shape is None:
        return dataclasses.replace(tensor, kind=kind)
    if tensor.shape is not None and len(shape) == len(tensor.shape):
        shape = tuple(old if new is None else new for new, old in zip(shape, tensor.shape, strict=True))
    if not modules.fits(shape, tensor.shape):
        raise UsageError(
            f"`{tensor.name}` has the shape {shape_text(tensor.shape)} in the module, "
            f"not {shape_text(shape)}",
            hint="give sizes for its unknown dimensions only, or export the module for this shape",
            key=f"{key}.shape",
        )
    return dataclasses.replace(tensor, shape=shape, kind=kind)


def _value(tensor: Tensor, value: Any) -> Any:
    """The value as an attribute. A scalar fills the input's shape."""
    try:
        given = np.asarray(value)
        array = given.astype(tensor.dtype)
        if array.dtype.kind in "biu" and not np.array_equal(array, given):
            raise ValueError(f"it is not {tensor.dtype}")
        if modules.is_static(tensor.shape):
            array = np.broadcast_to(array, shapes.at_batch(tensor, 1))  # type: ignore[arg-type]
        if not modules.fits(array.shape, tensor.shape):
            raise ValueError(f"its shape is not {shape_text(tensor.shape)}")
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(
            f"`{tensor.name}` cannot take this value: {error}",
            hint="give a number, or nested lists of the input's shape",
            key=f"source.inputs.{tensor.name}.value",
        ) from error
    return modules.dense(array)


def _wrap_main(module: Module, arguments: list[int], values: dict[int, Any], results: list[int]) -> None:
    """Give `main` only these arguments and results, in this order, and `values` for its other arguments."""
    inner = modules.main_of(module)
    if (arguments, results) == (list(range(len(inner.arguments))), list(range(len(inner.type.results)))):
        return
    inner.attributes["sym_name"] = ir.StringAttr.get("modelbuild.source")
    inner.attributes["sym_visibility"] = ir.StringAttr.get("private")
    types = [inner.type.inputs[at] for at in arguments], [inner.type.results[at] for at in results]
    outer = func.FuncOp("main", types, ip=ir.InsertionPoint(module.body))
    with ir.InsertionPoint(outer.add_entry_block()):
        operands = dict(zip(arguments, outer.arguments, strict=True))
        operands |= {at: _constant(value, inner.type.inputs[at]) for at, value in values.items()}
        call = func.CallOp(inner, [operands[at] for at in sorted(operands)])
        func.ReturnOp([call.results[at] for at in results])
    _move_attributes(inner, outer, arguments, results)


def _constant(value: Any, wanted: Type) -> Value:
    constant = stablehlo.constant(value)
    return constant if constant.type == wanted else stablehlo.convert(wanted, constant)


def _move_attributes(inner: Operation, outer: Operation, arguments: list[int], results: list[int]) -> None:
    of_arguments, of_results = modules.argument_attributes(inner), modules.result_attributes(inner)
    modules.set_port_attributes(
        outer, [of_arguments[at] for at in arguments], [of_results[at] for at in results]
    )
    kept = [
        (result, at)
        for result, at in modules.aliases_of(inner).items()
        if result in results and at in arguments
    ]
    modules.set_aliases(outer, {results.index(result): arguments.index(at) for result, at in kept})
