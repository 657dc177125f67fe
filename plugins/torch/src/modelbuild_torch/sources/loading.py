"""From a source's file and keys to its `Model`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from torch.export import ExportedProgram

from modelbuild import File
from modelbuild_torch import program, recognition
from modelbuild_torch.archive.copying import copy_vetted
from modelbuild_torch.archive.signatures import PortNames
from modelbuild_torch.options import HUB, PT2, WEIGHTS, SourceOptions
from modelbuild_torch.sources.exported import from_program, refuse_number_inputs
from modelbuild_torch.sources.hub import from_hub
from modelbuild_torch.sources.model import Model
from modelbuild_torch.sources.modules import build_module, from_module
from modelbuild_torch.sources.weights import load_weights, read_weights


def load_model(
    path: Path, options: SourceOptions, remark: Callable[[str], None], is_traced: bool = False
) -> Model:
    if options.format == HUB:
        return from_hub(path, options, remark, is_traced)
    if options.format == PT2:
        return from_program(*load_archive(path, Path("vetted.pt2")), options)
    assert options.module
    file = File(path) if options.format == WEIGHTS else options.weights
    weights = read_weights(file.path) if file else None
    module = build_module(options.module)
    if weights is None:
        remark("the source has no `weights`, so the model keeps those that its code gives it")
    else:
        load_weights(module, weights)
    return from_module(module, options.inputs, options.outputs)


def load_archive(path: Path, copy: Path) -> tuple[ExportedProgram, PortNames]:
    recognition.recognise(path)
    names = copy_vetted(path, copy, path)
    loaded = program.load(copy, path)
    refuse_number_inputs(loaded)
    return loaded, names
