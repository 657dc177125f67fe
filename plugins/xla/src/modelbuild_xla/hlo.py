"""Between StableHLO modules and HLO: XLA does the converting and printing, and we add comments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from modelbuild import BuildError
from modelbuild_xla import jaxlib_api, modules
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.jaxlib_api import Module, ir
from modelbuild_xla.sharding import check_shardings, restate_replication
from modelbuild_xla.trailer import trailer

#: What XLA prints in place of a constant that it leaves out.
ELIDED = "constant({...})"


@dataclass(frozen=True)
class Convention:
    """How the entry computation takes its arguments and gives its results."""

    tuple_args: bool = False
    return_tuple: bool = False
    #: As when an XlaBuilder adds the ops to a computation of its own: aliases are only described.
    via_builder: bool = False


@dataclass(frozen=True)
class Hlo:
    proto: bytes
    trailer: str

    def text(self, *, large_constants: bool) -> str:
        return (
            with_elision_note(jaxlib_api.print_hlo(self.proto, large_constants=large_constants))
            + self.trailer
        )


def with_elision_note(text: str) -> str:
    note = "/* Large constants are elided from this text; the .hlo.pb file has their values. */\n"
    return text + note if ELIDED in text else text


def convert(module: Module, convention: Convention) -> Hlo:
    """Convert a module whose arguments have static shapes. It is used up."""
    main = modules.main_of(module)
    check_shardings(module)
    description = trailer(main, tuple_args=convention.tuple_args, updates=not convention.via_builder)
    with modules.editing(module):
        restate_replication(main)
        if convention.via_builder:
            modules.set_aliases(main, {})
        module.operation.attributes["sym_name"] = ir.StringAttr.get("main")
    with reporting_xla_errors("XLA cannot convert the module to HLO"):
        proto = jaxlib_api.to_hlo(
            module, tuple_args=convention.tuple_args, return_tuple=convention.return_tuple
        )
    return Hlo(proto, description)


def to_module(proto: bytes, context: Any = None) -> Module:
    """An HloModuleProto as MLIR, with its aliases on the arguments and no attributes on the module."""
    module = modules.parse(jaxlib_api.from_hlo(proto), context=context)
    attributes = module.operation.attributes
    with modules.editing(module):
        aliases = dict(map(_alias, attributes["mhlo.input_output_alias"]))
        modules.set_aliases(modules.main_of(module), aliases)
    for name in list(attributes):
        del attributes[name]
    return module


def _alias(entry: Any) -> tuple[int, int]:
    """The positions of a result and of its argument, once tuples are flattened."""
    result, inside_tuple = list(entry["output_index"]), list(entry["alias"]["parameter_index"])
    if len(result) > 1 or len(inside_tuple) > 1:
        raise BuildError("the module aliases values inside nested tuples", hint="flatten its entry's tuples")
    return (result or [0])[0], (inside_tuple or [entry["alias"]["parameter_number"].value])[0]
