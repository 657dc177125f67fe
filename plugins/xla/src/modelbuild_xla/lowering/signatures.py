"""A `tf.model` as a `StableHloModel`: one simplified, portable module for each signature."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from modelbuild import BuildError, Context
from modelbuild_formats import CommonDetails, Interface, Repairs, Signature
from modelbuild_tf import TfDetails
from modelbuild_tf.toolkit import freeze
from modelbuild_xla import modules, shapes, tensorflow_api
from modelbuild_xla.dialects import simplify
from modelbuild_xla.dtypes import BY_NUMPY
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.jaxlib_api import Module, Operation, ir, new_context
from modelbuild_xla.lowering.dynamic_batch import PROBE_BATCHES, generalize
from modelbuild_xla.lowering.functions import Function, register_signatures
from modelbuild_xla.repairs.missing_kernel import MissingKernel
from modelbuild_xla.sharding import check_shardings
from modelbuild_xla.stablehlo_model import Entry, StableHloModel


def lower(context: Context, *, dynamic_batch: bool) -> StableHloModel:
    for signature in Interface.read(context.input).signatures:
        _require_numbers(signature)
        shapes.require_shapes(signature, dynamic_batch=dynamic_batch)
    if dynamic_batch:
        # Folding would turn what depends on the batch into constants that no longer show how.
        tensorflow_api.stop_constant_folding()

    model = freeze(context.input, lambda program: Repairs(context).apply(MissingKernel(), program))
    functions = register_signatures(model, context)
    attributes = model.interface.details_as(TfDetails).port_attributes
    lowered = {
        function.signature.name: _lower(function, attributes.get(function.signature.name, {}))
        for function in functions
    }
    aliases = model.interface.aliases
    by_name = {each.name: lowered[aliases.get(each.name, each.name)] for each in model.interface.signatures}
    signatures = tuple(dataclasses.replace(signature, name=name) for name, (signature, _) in by_name.items())
    interface = dataclasses.replace(model.interface, signatures=signatures, details={})
    return StableHloModel(
        interface.with_details(CommonDetails(aliases)),
        {name: entry for name, (_, entry) in by_name.items()},
        {variable.name: variable.value for variable in model.variables},
    )


def _require_numbers(signature: Signature) -> None:
    for side, tensors in (("input", signature.inputs), ("output", signature.outputs)):
        for tensor in tensors:
            if tensor.dtype not in BY_NUMPY:
                raise BuildError(
                    f"{side} `{tensor.name}` of `{signature.name}` is a {tensor.dtype}, which XLA lacks",
                    hint="choose numeric `signatures` or `outputs` under `source`, or use `backend: mlrt`",
                    code="unsupported_dtype",
                )


def _lower(function: Function, port_attributes: Mapping[str, Any]) -> tuple[Signature, Entry]:
    signature = function.signature
    with reporting_xla_errors(f"`{signature.name}` has no portable StableHLO form"):
        module = _compile(function)
    main = modules.main_of(module)
    updates = [argument for _, argument in sorted(modules.aliases_of(main).items())]
    with modules.editing(module):
        _restore_attributes(main, signature, port_attributes)
    check_shardings(module)
    function.dumps.write("stablehlo.mlir", lambda: modules.to_text(module, elide=True))
    return shapes.with_result_shapes(signature, module), Entry.of(module, function.variables, updates)


def _compile(function: Function) -> Module:
    if any(map(shapes.has_unknown_batch, function.signature.inputs)):
        shared = new_context()
        return generalize(
            [function.compile(batch, shared) for batch in PROBE_BATCHES], function.signature.name
        )
    module = function.compile()
    simplify(module)
    return module


def _restore_attributes(main: Operation, signature: Signature, saved: Mapping[str, Any]) -> None:
    """Sharding and replication of an MLIR source's ports, for which a SavedModel has no place."""
    arguments, results = modules.argument_attributes(main), modules.result_attributes(main)
    for side, tensors, ports in (
        ("inputs", signature.inputs, arguments),
        ("outputs", signature.outputs, results),
    ):
        for tensor, attributes in zip(tensors, ports, strict=False):
            texts = saved.get(side, {}).get(tensor.name, {})
            attributes.update({key: ir.Attribute.parse(text) for key, text in texts.items()})
    modules.set_port_attributes(main, arguments, results)
