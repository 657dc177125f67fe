"""The plugin's hooks."""

from __future__ import annotations

from modelbuild import Converter, Importer, Inspector, hookimpl
from modelbuild_onnx_source.stages import ConvertOnnx, ImportOnnx, InspectOnnx


@hookimpl
def modelbuild_importers() -> list[type[Importer]]:
    return [ImportOnnx]


@hookimpl
def modelbuild_converters() -> list[type[Converter]]:
    return [ConvertOnnx]


@hookimpl
def modelbuild_inspectors() -> list[type[Inspector]]:
    return [InspectOnnx]
