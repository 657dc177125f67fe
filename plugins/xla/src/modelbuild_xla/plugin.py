"""The hooks of the xla plugin."""

from __future__ import annotations

from modelbuild import Backend, Command, Converter, Importer, Inspector, Plan, Runner, hookimpl
from modelbuild_quant import GRAPH_MODES, QUANTIZERS, Quantization, Quantizer
from modelbuild_xla.names import FORMAT
from modelbuild_xla.source.stages import ImportStableHlo, ToTensorFlow
from modelbuild_xla.stages import (
    Export,
    InspectArtifact,
    InspectStableHlo,
    Lower,
    Quantize,
    RunArtifact,
    XlaBackend,
)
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
def modelbuild_extensions(point: str) -> list[Quantizer]:
    # Once the module is wrapped in a TensorFlow graph, that graph's quantizer cannot reach its weights.
    quantizer = Quantizer(FORMAT, GRAPH_MODES, _plan_quantization, source_only=True, overrides=["tf.model"])
    return [quantizer] if point == QUANTIZERS else []


def _plan_quantization(plan: Plan, settings: Quantization) -> None:
    plan.then(Quantize(settings.scheme))


@hookimpl
def modelbuild_runners() -> list[type[Runner]]:
    return [RunArtifact]


@hookimpl
def modelbuild_inspectors() -> list[type[Inspector]]:
    return [InspectStableHlo, InspectArtifact]


@hookimpl
def modelbuild_commands() -> list[Command]:
    return [Translate()]
