"""The plugin's hooks."""

from __future__ import annotations

from modelbuild import Converter, Importer, Inspector, hookimpl
from modelbuild_torch.stages import Import, Inspect, ToOnnx

modelbuild_api = 1


@hookimpl
def modelbuild_importers() -> list[type[Importer]]:
    return [Import]


@hookimpl
def modelbuild_converters() -> list[type[Converter]]:
    return [ToOnnx]


@hookimpl
def modelbuild_inspectors() -> list[type[Inspector]]:
    return [Inspect]
