"""The files of an artifact.

HLO is converted from the portable artifact as it ships, so a check of the one covers the other.
"""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from modelbuild import BuildError, Context, UsageError
from modelbuild_formats import CommonDetails, Repairs, Signature
from modelbuild_xla import hlo, jaxlib_api, modules, shapes
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.jaxlib_api import Module, stablehlo
from modelbuild_xla.options import ExportOptions
from modelbuild_xla.port_names import name_ports
from modelbuild_xla.repairs.static_batch import StaticBatch
from modelbuild_xla.stablehlo_model import HLO_PROTO, STABLEHLO, STATE, StableHloModel

_HLO_TEXT = ".hlo.txt"
_MOST_PRINTED_BYTES = 2**20


def export(options: ExportOptions, context: Context) -> None:
    model = StableHloModel.read(context.input)
    model.require_weights()
    signatures = _static_signatures(model, options.dynamic_batch, context)
    version = _version(options.stablehlo_version)

    aliases = model.interface.aliases
    portable = {name: _portable(_named_module(model, name), version) for name in model.originals}
    entries = {
        name: dataclasses.replace(entry, stored=portable[aliases.get(name, name)])
        for name, entry in model.entries.items()
    }
    model = dataclasses.replace(model, entries=entries)
    stems, records = model.stems(), {}
    written: dict[str, dict[str, Any]] = {}
    for signature in signatures:
        if (stem := stems[signature.name]) not in written:
            written[stem] = _write_conversions(model, signature, options, context.output / stem)
        records[signature.name] = {**_positions(model, signature), **written[stem]}

    shipped = [stem + HLO_PROTO for stem in written] + [STATE] * bool(model.state)
    interface = model.interface.with_details(CommonDetails(aliases, tuple(shipped)))
    dataclasses.replace(model, interface=interface).write(context.output)
    convention = dataclasses.asdict(_convention(options))
    context.record("xla", {"stablehlo_version": version, **convention, "signatures": records})


def _static_signatures(model: StableHloModel, dynamic_batch: bool, context: Context) -> list[Signature]:
    """The signatures with the shapes that their HLO has."""
    signatures = list(model.interface.signatures)
    for signature in signatures:
        shapes.require_shapes(signature, dynamic_batch=dynamic_batch)
    repair = StaticBatch("pinned the batch of {} to 1 in HLO; StableHLO keeps it dynamic")
    if dynamic_batch and not Repairs(context).apply(repair, signatures):
        raise BuildError(
            "`dynamic_batch` is set, but the batch of every input is fixed",
            hint="write null as the first dimension under `source.inputs`, or remove the option",
            code="static_batch",
            key="options.dynamic_batch",
        )
    return signatures


def _version(wanted: str) -> str:
    if not wanted:
        requirement = stablehlo.StablehloCompatibilityRequirement.WEEK_12
        return str(stablehlo.get_version_from_compatibility_requirement(requirement))
    oldest, newest = stablehlo.get_minimum_version(), stablehlo.get_current_version()
    if not _numbers(oldest) <= _numbers(wanted) <= _numbers(newest):
        raise UsageError(
            f"StableHLO version {wanted} cannot be written",
            hint=f"choose one from {oldest} to {newest}",
            key="options.stablehlo_version",
        )
    return ".".join(map(str, _numbers(wanted)))


def _numbers(version: str) -> list[int]:
    return [*map(int, version.split(".")), 0][:3]


def _named_module(model: StableHloModel, name: str) -> Module:
    signature, entry = model.interface.signature(name), model.entries[name]
    parameters = [tensor.name for tensor in model.parameters(signature)]
    updates = [f"{parameters[position]}.updated" for position in entry.updates]
    module = entry.module()
    name_ports(module, parameters, [*(tensor.name for tensor in signature.outputs), *updates])
    return module


def _portable(module: Module, version: str) -> bytes:
    with reporting_xla_errors(
        f"the model cannot be written as StableHLO {version}",
        hint=f"raise `options.stablehlo_version`; the newest is {stablehlo.get_current_version()}",
        code="stablehlo_too_old",
        key="options.stablehlo_version",
    ):
        return jaxlib_api.to_portable(module, version)


def _convention(options: ExportOptions) -> hlo.Convention:
    return hlo.Convention(options.tuple_args, options.return_tuple, options.via_builder)


def _write_conversions(
    model: StableHloModel, signature: Signature, options: ExportOptions, stem: Path
) -> dict[str, Any]:
    """Returns what the report says of these files."""
    sizes = [tensor.shape or () for tensor in model.parameters(signature)]
    files = _convert(model.entries[signature.name].artifact(), sizes, options)
    for suffix, content in files.items():
        stem.with_name(stem.name + suffix).write_bytes(content)
    return {
        "suffixes": sorted((stem.name + suffix).removeprefix("model.") for suffix in (*files, STABLEHLO)),
        "constants_elided": hlo.ELIDED.encode() in files[_HLO_TEXT],
    }


def _convert(artifact: bytes, sizes: list[modules.Shape], options: ExportOptions) -> dict[str, bytes]:
    """Every file that follows from the portable artifact, by its suffix."""
    is_large = len(artifact) > _MOST_PRINTED_BYTES
    elide = is_large if options.elide_constants is None else options.elide_constants
    module = jaxlib_api.from_portable(artifact)
    texts = {".stablehlo.mlir": _stablehlo_text(module, elide)} if options.stablehlo_text else {}
    converted = hlo.convert(shapes.specialize(module, sizes), _convention(options))
    texts[_HLO_TEXT] = converted.text(large_constants=not elide)
    if options.optimized_hlo:
        with reporting_xla_errors("XLA cannot compile the module for this CPU", key="options.optimized_hlo"):
            optimized = jaxlib_api.Executable(hlo.to_module(converted.proto))
        texts[".optimized.hlo.txt"] = hlo.with_elision_note(
            optimized.optimized_hlo(large_constants=not elide)
        )
    return {HLO_PROTO: converted.proto, **{suffix: text.encode() for suffix, text in texts.items()}}


def _stablehlo_text(module: Module, elide: bool) -> str:
    text = modules.to_text(module, elide=elide)
    note = "// Large constants are elided from this text; the .stablehlo.bc file has their values.\n"
    return note + text if modules.ELIDED in text else text


def _positions(model: StableHloModel, signature: Signature) -> dict[str, Any]:
    updates, outputs = model.entries[signature.name].updates, len(signature.outputs)
    resources = {
        tensor.name: {
            "parameter": position,
            "result": outputs + updates.index(position) if position in updates else None,
        }
        for position, tensor in enumerate(model.parameters(signature))
        if tensor.kind == "resource" or position >= len(signature.inputs)
    }
    return {
        "parameters": {tensor.name: position for position, tensor in enumerate(signature.inputs)},
        "results": {tensor.name: position for position, tensor in enumerate(signature.outputs)},
        "resources": resources,
    }
