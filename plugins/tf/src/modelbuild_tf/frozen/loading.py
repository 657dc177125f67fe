"""Reading a `tf.model`, whichever stage wrote it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from modelbuild_formats import Interface, LoadedModel, Repairs
from modelbuild_tf import op_defs
from modelbuild_tf.details import TfDetails
from modelbuild_tf.frozen.assembly import assemble
from modelbuild_tf.frozen.importing import read_program, settle
from modelbuild_tf.frozen.model import FrozenModel
from modelbuild_tf.needs import Needs
from modelbuild_tf.options import SourceOptions
from modelbuild_tf.program import Program
from modelbuild_tf.repairs import GRAPH_REPAIRS
from modelbuild_tf.repairs.tf1_variables import Tf1Variables
from modelbuild_tf.sources import saved_model
from modelbuild_tf.sources.source import Source


class Draft:
    """A `tf.model` whose `program` may be read and rewritten. Opening it registers its OpDefs."""

    def __init__(self, folder: Path) -> None:
        self._interface = Interface.read(folder)
        source = _as_source(folder, self._interface)
        # The import has made the repairs already, unless the target switched them off.
        repairs = Repairs(off=set(GRAPH_REPAIRS) - {Tf1Variables.name})
        self.program, self._precision = read_program(source, Needs(), repairs)
        self._details = source.details

    def freeze(self) -> FrozenModel:
        """The model as it is now."""
        settle(self.program, Needs(), Repairs())
        model = assemble(self.program, self._details, self._precision, ())
        return replace(model, interface=replace(self._interface, state=model.interface.state))


def freeze(folder: Path, edit: Callable[[Program], object] | None = None) -> FrozenModel:
    """Load a `tf.model`, and register the OpDefs that it carries. `edit` may rewrite its nodes."""
    draft = Draft(folder)
    if edit:
        edit(draft.program)
    return draft.freeze()


def load(folder: Path) -> LoadedModel:
    """A `tf.model`, ready to be called in TensorFlow."""
    return _as_source(folder, Interface.read(folder)).open()


def register_ops(interface: Interface) -> None:
    """Make a `tf.model`'s custom ops known to this process. `freeze` and `load` do this themselves."""
    op_defs.register(interface.details_as(TfDetails).op_defs)


def _as_source(folder: Path, interface: Interface) -> Source:
    """The SavedModel's signatures, with their inputs and outputs in the interface's order."""
    register_ops(interface)
    options = SourceOptions(signatures=tuple(signature.name for signature in interface.signatures))
    source = saved_model.load(folder, options, Repairs())
    source.entries = [
        replace(
            entry,
            inputs={tensor.name: entry.inputs[tensor.name] for tensor in signature.inputs},
            outputs={tensor.name: entry.outputs[tensor.name] for tensor in signature.outputs},
        )
        for entry, signature in zip(source.entries, interface.signatures, strict=True)
    ]
    return source
