"""XLA compiles for known shapes: which inputs must have one, and how a module is given them."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Sequence

from modelbuild import BuildError
from modelbuild_formats import Signature, Tensor, shape_text
from modelbuild_xla import jaxlib_api, modules
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.jaxlib_api import Module, ir, stablehlo
from modelbuild_xla.modules import Shape


def has_unknown_batch(tensor: Tensor) -> bool:
    return bool(tensor.shape) and tensor.shape is not None and tensor.shape[0] is None


def at_batch(tensor: Tensor, batch: int) -> Shape:
    """The tensor's shape, with an unknown batch filled in."""
    shape = tensor.shape or ()
    return (batch, *shape[1:]) if has_unknown_batch(tensor) else shape


def require_shapes(signature: Signature, *, dynamic_batch: bool) -> None:
    """Refuse unknown dimensions, with the line that would give them."""
    unknown = [
        tensor
        for tensor in signature.inputs
        if tensor.shape is None or None in (tensor.shape[1:] if dynamic_batch else tensor.shape)
    ]
    if unknown:
        found = ", ".join(f"`{tensor.name}` has {_describe(tensor.shape)}" for tensor in unknown)
        entries = ", ".join(f"{_yaml_key(each.name)}: {{shape: {_template(each.shape)}}}" for each in unknown)
        raise BuildError(
            f"XLA needs the size of every dimension, but input {found}",
            hint=f"add this under `source`, with your sizes for N: inputs: {{{entries}}}",
            code="unknown_shape",
            key="source",
        )


def _describe(shape: Shape | None) -> str:
    return "an unknown rank" if shape is None else f"the shape {shape_text(shape)}"


def _template(shape: Shape | None) -> str:
    return "[N, N]" if shape is None else shape_text(shape).replace("?", "N")


def _yaml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w/.-]+", name) else json.dumps(name)


def specialize(module: Module, shapes: Sequence[Shape | None]) -> Module:
    """Give `main` these argument shapes and, if all are static, every value its own. Uses up the module."""
    main = modules.main_of(module)
    with modules.editing(module), ir.InsertionPoint.at_block_begin(main.entry_block):
        for argument, shape in zip(main.arguments, shapes, strict=True):
            if shape is not None and shape != modules.shape_of(argument.type):
                # Users keep the type that they were verified with, until refinement reaches them.
                loose = stablehlo.ConvertOp(argument.type, argument)
                argument.replace_all_uses_except(loose.result, loose.operation)
                argument.set_type(modules.tensor_type(shape, argument.type.element_type))
        modules.update_type(main)
    given = [modules.shape_of(argument.type) for argument in main.arguments]
    if not all(map(modules.is_static, given)) or not _has_unknown_shapes(module):
        return module
    with reporting_xla_errors(
        f"the module does not take inputs of shape {', '.join(shape_text(shape) for shape in given)}",
        hint="give shapes that it accepts under `source.inputs`",
        code="bad_shape",
    ):
        refined = jaxlib_api.refine_shapes(module)
    refined.operation.attributes["jax.uses_shape_polymorphism"] = ir.BoolAttr.get(False, refined.context)
    return refined


def _has_unknown_shapes(module: Module) -> bool:
    """Shapes that depend on the data have a bound, as their encoding, and stay as they are."""
    types = {result.type for op in modules.operations(module.operation) for result in op.results}
    tensors = (each for each in types if isinstance(each, ir.ShapedType) and not each.has_static_shape)
    return any(getattr(tensor, "encoding", None) is None for tensor in tensors)


def with_result_shapes(signature: Signature, module: Module) -> Signature:
    """The signature, with what the compiler found out about its outputs."""
    results = modules.main_of(module).type.results
    outputs = (
        dataclasses.replace(tensor, shape=modules.shape_of(result))
        for tensor, result in zip(signature.outputs, results, strict=False)
    )
    return dataclasses.replace(signature, outputs=tuple(outputs))
