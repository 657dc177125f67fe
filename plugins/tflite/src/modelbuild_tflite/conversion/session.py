"""One model's conversion, which repairs may edit and repeat."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from modelbuild import BuildError, Context
from modelbuild_formats import Interface
from modelbuild_tf.toolkit import Draft, Program, freeze, save
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion import converter, diagnostics
from modelbuild_tflite.conversion.converter import Diagnostic
from modelbuild_tflite.conversion.ports import unsized_inputs
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.options import ConvertOptions


class Conversion:
    """The subject of the converter's repairs: the graph, and what the converter last made of it."""

    def __init__(
        self,
        options: ConvertOptions,
        interface: Interface,
        context: Context,
        on_refusal: Callable[[Conversion], object],
    ) -> None:
        #: The result of the last attempt that succeeded.
        self.model: Model = None
        #: Why the last attempt failed; empty if it did not.
        self.refused: Sequence[Diagnostic] = ()
        #: The op types that were replaced by builtins.
        self.expanded: list[str] = []
        self.warnings: list[str] = []
        self._options, self._interface, self._folder = options, interface, context.input
        self._on_refusal = on_refusal
        self._signatures = [each.name for each in interface.signatures if each.name not in interface.aliases]
        self._settings: dict[str, Any] = {
            "enable_select_tf_ops": options.flex_ops,
            "allow_custom_ops": options.custom_ops,
            # The stock converter turns an infinite constant into the largest float, which changes results.
            "canonicalizing_inf_as_min_max_float": False,
        }
        if context.dump_dir:
            dumps = {"ir_dump_dir": str(context.dump_dir), "elide_elementsattrs_if_larger": 64}
            self._settings["debug_options"] = dumps
        self._extra_settings: dict[str, Any] = {}
        #: Kept while edits change nothing, as most do: a large model is slow to read.
        self._draft: Draft | None = None

    def run(self, **settings: Any) -> None:
        """Convert, with every remedy for a refusal, or fail with its cause."""
        list_faults = diagnostics.about_tensor_lists(self._attempt_with_remedies(settings))
        if list_faults:
            # Flex can take the lists as they are. Without it, this finds what else is in the way.
            self._attempt_with_remedies(settings | {"lower_tensor_list_ops": False})
        if self.refused or (list_faults and not self._options.flex_ops):
            raise self._explain(self.refused, list_faults)

    def attempt(self) -> None:
        """Call the converter once, and set `model` or `refused`."""
        flags = converter.make_flags(self._settings | self._extra_settings, self._options.converter_flags)
        try:
            content, printed = converter.convert_saved_model(self._folder, self._signatures, flags)
        except converter.ConversionFailed as failure:
            self.refused = failure.diagnostics
            return
        self.refused, self.warnings = (), diagnostics.warnings(printed)
        try:
            self.model = flatbuffer.parse(content)
        except BuildError as error:
            fault = f"it wrote an invalid flatbuffer: {error.message.partition(': ')[2]}"
            raise self._explain([Diagnostic("UNKNOWN", fault)], []) from error

    def edit(self, edit: Callable[[Program], list[str]]) -> list[str]:
        """Edit the graphs for later attempts. Returns the list that `edit` gives of its changes."""
        self._draft = self._draft or Draft(self._folder)
        if changes := edit(self._draft.program):
            self._folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
            save(self._draft.freeze(), self._folder)
            self._draft = None
        return changes

    def _attempt_with_remedies(self, settings: dict[str, Any]) -> Sequence[Diagnostic]:
        self._extra_settings = settings
        self.attempt()
        if self.refused:
            self._on_refusal(self)
        return self.refused

    def _explain(self, faults: Sequence[Diagnostic], list_faults: Sequence[Diagnostic]) -> BuildError:
        error = diagnostics.explain(faults, list_faults, self.expanded, unsized_inputs(self._interface))
        if len(self._signatures) > 1 and (others := self._signatures_without([*faults, *list_faults])):
            choice = f"`source.signatures: [{', '.join(others)}]`"
            error.hint = f"keep only the signatures without it, by {choice}, or {error.hint}"
        return error

    def _signatures_without(self, faults: Sequence[Diagnostic]) -> list[str]:
        """Those with none of the refused ops. The converter does not name every node that it refuses."""
        refused, model = {each.op for each in faults}, freeze(self._folder)
        used = {name: model.ops(name) for name in model.signatures}
        is_placed = refused <= set().union(*used.values())
        return [name for name, ops in used.items() if is_placed and not refused & ops]
