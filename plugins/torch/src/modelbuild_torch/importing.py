"""Writing any source as a `torch.program`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import torch
from torch.export import Dim, ExportedProgram

from modelbuild import BuildError, Context
from modelbuild_formats import listed, shape_text
from modelbuild_torch import program
from modelbuild_torch.archive.copying import copy_vetted
from modelbuild_torch.archive.signatures import PortNames
from modelbuild_torch.errors import described
from modelbuild_torch.hub_folder import SOUND_LENGTH
from modelbuild_torch.options import PT2, SourceOptions
from modelbuild_torch.sources.loading import load_archive, load_model
from modelbuild_torch.sources.model import Model


def import_source(options: SourceOptions, context: Context) -> None:
    destination = context.output / program.FILE
    is_written = options.format == PT2 and not (options.inputs or options.outputs)
    if is_written:
        exported, names = load_archive(context.input, destination)
    else:
        exported, names = _trace(load_model(context.input, options, context.remark, is_traced=True))
    if program.is_training(exported):
        context.warn(
            "the model was exported in training mode, so its dropout or batch normalization still trains; "
            "call `model.eval()` before `torch.export.export`"
        )
    if program.may_write_buffers(exported):
        # This turns writes in place into outputs, which the signature then lists.
        exported, is_written = exported.run_decompositions({}), False
    if not is_written:
        torch.export.save(exported, saved := Path("traced.pt2"))
        copy_vetted(saved, destination, "the model")
    program.describe(exported, names).write(context.output)


def _trace(model: Model) -> tuple[ExportedProgram, PortNames]:
    try:
        try:
            exported = _export(model, [each.example for each in model.inputs])
        except RuntimeError:
            # A speech model rejects a waveform that is shorter than its window.
            if not any(each.is_waveform for each in model.inputs):
                raise
            exported = _export(model, [each.example_of_length(SOUND_LENGTH) for each in model.inputs])
    except (BuildError, MemoryError):
        raise
    except Exception as error:
        shapes = ", ".join(
            f"`{each.name}` {program.dtype_name(each.dtype)} {shape_text(each.shape)}"
            for each in model.inputs
        )
        message = f"PyTorch cannot trace the model on {shapes}: {described(error)}"
        raise BuildError(message, hint=_hint(error), code="trace_failed", key="source") from error
    exported.example_inputs = None
    if model.absent:
        _refuse_absent_weights(model, exported)
    return exported, PortNames([each.name for each in model.inputs], model.output_names())


def _export(model: Model, shapes: Sequence[tuple[int, ...]]) -> ExportedProgram:
    # Each has storage of its own, or else PyTorch would take equal ones for one input.
    pairs = zip(shapes, model.inputs, strict=True)
    examples = tuple(torch.ones(shape, dtype=each.dtype) for shape, each in pairs)
    unknown = tuple(
        {axis: Dim.DYNAMIC for axis, size in enumerate(each.shape) if size is None} for each in model.inputs
    )
    with torch.no_grad():
        return torch.export.export(model, examples, dynamic_shapes=(unknown,) if any(unknown) else None)


def _refuse_absent_weights(model: Model, exported: ExportedProgram) -> None:
    """Many folders rightly lack what only training reads, as wav2vec 2.0's lack `masked_spec_embed`."""
    exported.graph.eliminate_dead_code()
    signature = exported.graph_signature
    paths = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
    used = (paths.get(node.name) for node in exported.graph.find_nodes(op="placeholder") if node.users)
    places = {exported.state_dict[path].data_ptr() for path in used if path in exported.state_dict}
    if missing := sorted(name for name, tensor in model.absent.items() if tensor.data_ptr() in places):
        raise BuildError(
            f"the folder lacks weights, so the model would have random values for {listed(missing, 4)}",
            hint="save the whole model with `save_pretrained`",
            code="unsupported_format",
            key="source",
        )


def _hint(error: Exception) -> str:
    if "DataDependent" in type(error).__name__:
        return "Python must not branch or loop on a tensor's values: use `torch.where` or `torch.cond`"
    if "specialized" in str(error):
        return "the model's code fixes a dimension that `source.inputs` leaves unknown: give its size"
    return "give each input the `shape` and `dtype` that the model takes, under `source.inputs`"
