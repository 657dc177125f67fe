"""`tflite.export`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild import Context
from modelbuild_formats import Interface, Repairs
from modelbuild_tf import TfDetails
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import Origin, TfliteDetails
from modelbuild_tflite.export import verification
from modelbuild_tflite.export.runtime_version import oldest_runtime, require_runtime
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.folder import read_model, restore_packed_files, write_folder
from modelbuild_tflite.gpu.rules import known_cpu_ops
from modelbuild_tflite.gpu.support import refuse_cpu_ops, verify_for_gpu
from modelbuild_tflite.micro.support import arena_size, verify_for_micro
from modelbuild_tflite.names import BEFORE_PASS, MODEL_FILE
from modelbuild_tflite.options import AppOptions, ExportOptions
from modelbuild_tflite.repairs.micro_rounding import MicroRounding
from modelbuild_tflite.repairs.micro_select import MicroSelect
from modelbuild_tflite.repairs.old_runtime import OldRuntime
from modelbuild_tflite.repairs.static_batch import StaticBatch
from modelbuild_tflite.task.describing import describe_task


@dataclass(frozen=True)
class Footprint:
    """The bytes that an exported model takes."""

    size: int
    #: Micro's tensor arena. None for another runtime, or where it cannot be measured.
    arena: int | None


def export(options: ExportOptions, context: Context) -> None:
    model, path = read_model(context.input), context.output / MODEL_FILE
    interface = _prepare(model, Interface.read(context.input), options, context)
    write_folder(model, interface, context.output)

    facts: dict[str, Any] = {"runtime": options.runtime}
    if options.runtime == "micro":
        facts["arena_bytes"] = arena_size(model, interface, context.warn)
    else:
        verification.verify_for_litert(interface, path, context)
    if isinstance(options, AppOptions) and options.accelerator == "gpu":
        on_gpu = verify_for_gpu(model, interface, path, options, context)
        interface, facts["accelerator"] = on_gpu or interface, "gpu" if on_gpu else "cpu"
    details = TfliteDetails(**facts, integer_only=interface.details_as(TfliteDetails).integer_only)
    interface.with_details(details).write(context.output)
    facts |= {"min_runtime": str(oldest_runtime(model)), "ops": flatbuffer.op_counts(model)}
    context.record("tflite", {**facts, "custom_ops": flatbuffer.custom_ops(model)})
    if not facts["ops"]:
        context.warn("the model has no ops: each output is an input or a constant")


def footprint(
    model: Model, interface: Interface, export: ExportOptions, inputs: Mapping[str, Path] | None = None
) -> Footprint:
    """What the model would take once exported. Raises `BuildError` if the export would refuse it.

    `export` comes from `planned_export`, and `inputs` are those of a stage that was given `export_inputs`.
    """
    model = flatbuffer.clone(model)
    unheard = Context(inputs or {}, Path())
    interface = _prepare(model, interface, export, unheard)
    if isinstance(export, AppOptions) and export.accelerator == "gpu":
        refuse_cpu_ops(list(known_cpu_ops(model)), export)
    arena = arena_size(model, interface, unheard.warn) if export.runtime == "micro" else None
    return Footprint(len(flatbuffer.to_bytes(model)), arena)


def _prepare(model: Model, interface: Interface, options: ExportOptions, context: Context) -> Interface:
    """Edit the model into the artifact, refusing one that breaks a limit, and return its interface."""
    repairs = Repairs(context)
    restore_packed_files(
        model, [path for name, path in context.inputs.items() if name.startswith(BEFORE_PASS)]
    )
    if isinstance(options, AppOptions) and options.task:
        interface = describe_task(model, interface, options.task, options.preprocessing, context)
    if options.runtime == "micro":
        repairs.apply(StaticBatch(), model)
        repairs.apply(MicroSelect(), model)
        repairs.apply(MicroRounding(), model)
    interface = flatbuffer.describe(model, interface)
    if not options.resource_variables:
        verification.refuse_variables(model)
    verification.verify_outputs(model, interface)
    verification.verify_resources(model)
    if options.min_runtime:
        may_use_floats = not interface.details_as(TfliteDetails).integer_only and options.runtime != "micro"
        repairs.apply(OldRuntime(options.min_runtime, may_use_floats), model)
        require_runtime(model, options.min_runtime)
    if options.runtime == "micro":
        verify_for_micro(model, interface)

    # Apps may look up an imported model's tensors by the names that they have always had.
    if not interface.details_as(Origin).imported:
        _name_ports(model)
    _add_metadata(model, interface, options)
    flatbuffer.compact(model)
    return interface


def _name_ports(model: Model) -> None:
    """Give input and output tensors their signature's names, for apps that go by tensor."""
    for definition in model.signatureDefs:
        for entry in (*reversed(definition.outputs), *definition.inputs):
            model.subgraphs[definition.subgraphIndex].tensors[entry.tensorIndex].name = entry.name


def _add_metadata(model: Model, interface: Interface, options: ExportOptions) -> None:
    # Runtimes read this one as a string of 16 bytes.
    entries = {"min_runtime_version": f"{oldest_runtime(model)}.0".ljust(16, "\0")}
    if tags := interface.details_as(TfDetails).tags:
        entries["saved_model_tags"] = json.dumps(sorted(tags))
    for name, text in (entries | dict(sorted(options.metadata.items()))).items():
        flatbuffer.set_metadata(model, name, text.encode())
