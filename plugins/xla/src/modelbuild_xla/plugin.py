"""The hooks of the xla plugin."""

from __future__ import annotations

from modelbuild import Backend, Command, Converter, Importer, Inspector, Runner, hookimpl
from modelbuild_xla.source.stages import ImportStableHlo, ToTensorFlow
from modelbuild_xla.stages import Export, InspectArtifact, InspectStableHlo, Lower, RunHlo, XlaBackend
from modelbuild_xla.translate.command import Translate

modelbuild_api = 1


@hookimpl
def modelbuild_importers() -> list[type[Importer]]:
    return [ImportStableHlo]


@hookimpl
def modelbuild_converters() -> list[type[Converter]]:
    return [Lower, ToTensorFlow]


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [XlaBackend("xla", exporters=[Export])]


@hookimpl
def modelbuild_runners() -> list[type[Runner]]:
    return [RunHlo]


@hookimpl
def modelbuild_inspectors() -> list[type[Inspector]]:
    return [InspectStableHlo, InspectArtifact]


@hookimpl
def modelbuild_commands() -> list[Command]:
    return [Translate()]
