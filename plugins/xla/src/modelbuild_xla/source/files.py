"""A StableHLO or HLO file as a module of StableHLO."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import NamedTuple

from modelbuild import BuildError
from modelbuild_formats import decode_text
from modelbuild_xla import hlo, jaxlib_api, modules
from modelbuild_xla.dialects import to_stablehlo
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.jaxlib_api import Module, stablehlo
from modelbuild_xla.source.recognition import BYTECODE_MAGIC, find_jax_module, is_hlo_proto, is_hlo_text

_PORTABLE_HEADER = re.compile(re.escape(BYTECODE_MAGIC) + rb".StableHLO_v([\d.]+)", re.DOTALL)
_DAMAGED = "export or copy the file again"


class SourceModule(NamedTuple):
    module: Module
    #: Whether it is text that was printed without its large constants.
    elided: bool = False


def read_module(path: Path) -> SourceModule:
    data = path.read_bytes()
    if place := find_jax_module(io.BytesIO(data)):
        data = data[place]
    if header := _PORTABLE_HEADER.match(data):
        return SourceModule(_from_portable(data, header[1].decode(), path))
    if data.startswith(BYTECODE_MAGIC):
        return SourceModule(_from_mlir(data, path))
    if is_hlo_proto(data):
        return SourceModule(_from_hlo(data, path))
    text = decode_text(data)
    if is_hlo_text(text):
        return SourceModule(_from_hlo(text, path), hlo.ELIDED in text)
    return SourceModule(_from_mlir(text, path), modules.ELIDED in text)


def _from_portable(artifact: bytes, version: str, path: Path) -> Module:
    newest = stablehlo.get_current_version()
    hint = _DAMAGED
    if [int(part) for part in version.split(".") if part] > [int(part) for part in newest.split(".")]:
        hint = f"it was written for StableHLO {version}; export it for {newest} or older"
    with reporting_xla_errors(f"{path} cannot be read as StableHLO", hint=hint, code="damaged_source"):
        return jaxlib_api.from_portable(artifact)


def _from_hlo(source: str | bytes, path: Path) -> Module:
    with reporting_xla_errors(f"{path} cannot be read as HLO", hint=_DAMAGED, code="damaged_source"):
        return _only_stablehlo(
            hlo.to_module(jaxlib_api.parse_hlo(source) if isinstance(source, str) else source)
        )


def _from_mlir(source: str | bytes, path: Path) -> Module:
    module = modules.parse(source, str(path))
    for op in modules.operations(module.operation):
        if not module.context.is_registered_operation(op.name):
            raise BuildError(
                f"{modules.place_of(op, str(path))}: {op.name} is not an op of StableHLO",
                hint="export the model again, lowered all the way to StableHLO",
                code="unsupported_op",
            )
    with reporting_xla_errors(f"{path} has no StableHLO form", code="unsupported_op"):
        return _only_stablehlo(module)


def _only_stablehlo(module: Module) -> Module:
    names = {op.name.partition(".")[0] for op in modules.operations(module.operation)}
    if "vhlo" in names:
        jaxlib_api.run_passes(module, "vhlo-to-version{target=current}", "vhlo-legalize-to-stablehlo")
    if "mhlo" in names:
        to_stablehlo(module)
    return module
