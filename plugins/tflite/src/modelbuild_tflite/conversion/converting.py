"""`tflite.convert`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from modelbuild import BuildError, Context
from modelbuild_formats import Interface
from modelbuild_tf import op_defs
from modelbuild_tf.frozen import freeze, save
from modelbuild_tf.graph.sessions import all_nodes, pruned
from modelbuild_tf.program import Program
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion import converter, diagnostics
from modelbuild_tflite.conversion.ports import order_ports, unsized_inputs
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.folder import write_folder
from modelbuild_tflite.options import ConvertOptions
from modelbuild_tflite.repairs import (
    dropped_activation,
    fft_length,
    missing_builtin,
    padded_nms,
    short_broadcast,
    softplus_overflow,
)
from modelbuild_tflite.wording import listing, quoted


def convert(options: ConvertOptions, context: Context) -> None:
    interface = Interface.read(context.input)
    if silent := [signature.name for signature in interface.signatures if not signature.outputs]:
        raise BuildError(
            f"the signature {quoted(silent)} has no outputs, and a TFLite model needs one",
            hint="make the function return a tensor",
            code="unsupported_signature",
            key="source",
        )
    op_defs.register(interface.details.get("op_defs", ()))
    conversion = _Conversion(options, interface, context)
    model = conversion.run()
    for repair in (fft_length, padded_nms, short_broadcast, softplus_overflow):
        is_due = context.may_repair(repair.NAME) and repair.is_suspect(model)
        if is_due and (nodes := conversion.rewrite(repair.rewrite)):
            context.repaired(repair.NAME, repair.MESSAGE.format(quoted(nodes)))
            model = conversion.run()
    model = dropped_activation.repair(model, lambda: conversion.run(unfold_batchmatmul=True), context)
    if conversion.expanded:
        context.repaired(missing_builtin.NAME, f"wrote {listing(conversion.expanded)} with builtin ops")
    inputs = (port for signature in interface.signatures for port in signature.inputs)
    if unranked := [port.name for port in inputs if port.shape is None]:
        context.warn(
            f"the rank of {quoted(unranked)} is unknown, so it is stored as a scalar; "
            "give its shape under `source.inputs`"
        )
    for warning in conversion.warnings:
        context.warn(warning)
    order_ports(model, interface)
    flatbuffer.compact(model)
    write_folder(model, interface, context.output)


class _Conversion:
    """Calls the converter, and again after each failure that has a remedy."""

    def __init__(self, options: ConvertOptions, interface: Interface, context: Context) -> None:
        #: The op types that were replaced by builtins.
        self.expanded: list[str] = []
        self.warnings: list[str] = []
        self._options, self._context, self._folder = options, context, context.input
        aliases = interface.details.get("aliases", {})
        self._interface = interface
        self._tried: set[str] = set()
        self._signatures = [each.name for each in interface.signatures if each.name not in aliases]
        self._settings: dict[str, Any] = {
            "enable_select_tf_ops": options.flex_ops,
            "allow_custom_ops": options.custom_ops,
            # The stock converter turns an infinite constant into the largest float, which changes results.
            "canonicalizing_inf_as_min_max_float": False,
        }
        if context.dump_dir:
            dumps = {"ir_dump_dir": str(context.dump_dir), "elide_elementsattrs_if_larger": 64}
            self._settings["debug_options"] = dumps

    def run(self, **settings: Any) -> Model:
        list_faults: list[converter.Diagnostic] = []
        while True:
            flags = converter.make_flags(self._settings | settings, self._options.converter_flags)
            try:
                content, printed = converter.convert_saved_model(self._folder, self._signatures, flags)
                break
            except converter.ConversionFailed as failure:
                if self._expand(failure):
                    continue
                if list_faults or not (list_faults := diagnostics.about_tensor_lists(failure.diagnostics)):
                    raise self._explain(failure.diagnostics, list_faults) from failure
                # Flex can take the lists as they are. Without it, this finds what else is in the way.
                settings["lower_tensor_list_ops"] = False
        if list_faults and not self._options.flex_ops:
            raise self._explain([], list_faults)
        self.warnings = diagnostics.warnings(printed)
        try:
            return flatbuffer.parse(content)
        except BuildError as error:
            fault = f"it wrote an invalid flatbuffer: {error.message.partition(': ')[2]}"
            raise self._explain([converter.Diagnostic("UNKNOWN", fault)], []) from error

    def rewrite(self, edit: Callable[[Program], list[str]]) -> list[str]:
        """Edit the graphs for later runs. Returns the list that `edit` gives of its changes."""
        changes: list[str] = []
        model = freeze(self._folder, lambda program: changes.extend(edit(program)))
        if changes:
            self._folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
            save(model, self._folder)
        return changes

    def _expand(self, failure: converter.ConversionFailed) -> bool:
        ops = missing_builtin.suspects(failure.diagnostics) - self._tried
        if not ops or not self._context.may_repair(missing_builtin.NAME):
            return False
        self._tried |= ops
        expanded = self.rewrite(lambda program: missing_builtin.rewrite(program, ops, failure.diagnostics))
        self.expanded += expanded
        return bool(expanded)

    def _explain(
        self, faults: Sequence[converter.Diagnostic], list_faults: Sequence[converter.Diagnostic]
    ) -> BuildError:
        error = diagnostics.explain(faults, list_faults, self.expanded, unsized_inputs(self._interface))
        if len(self._signatures) > 1 and (others := self._signatures_without([*faults, *list_faults])):
            choice = f"`source.signatures: [{', '.join(others)}]`"
            error.hint = f"keep only the signatures without it, by {choice}, or {error.hint}"
        return error

    def _signatures_without(self, faults: Sequence[converter.Diagnostic]) -> list[str]:
        """Those with none of the refused ops. The converter does not name every node that it refuses."""
        refused, model = {each.op for each in faults}, freeze(self._folder)
        used = {
            name: {node.op for node in all_nodes(pruned(model.graph_def, signature.fetches.values()))}
            for name, signature in model.signatures.items()
        }
        is_placed = refused <= set().union(*used.values())
        return [name for name, ops in used.items() if is_placed and not refused & ops]
