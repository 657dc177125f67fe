"""`tflite.export`."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from modelbuild import Context
from modelbuild_formats import Interface
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.export import verification
from modelbuild_tflite.export.runtime_version import oldest_runtime, require_runtime
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.folder import read_model, write_folder
from modelbuild_tflite.micro.support import verify_for_micro
from modelbuild_tflite.names import MODEL_FILE
from modelbuild_tflite.options import ExportOptions
from modelbuild_tflite.repairs import micro_select, static_batch


def export(options: ExportOptions, context: Context) -> None:
    model, path = read_model(context.input), context.output / MODEL_FILE
    if options.runtime == "micro":
        static_batch.repair(model, context)
        micro_select.repair(model, context)
    interface = flatbuffer.describe(model, Interface.read(context.input))
    if not options.resource_variables:
        verification.refuse_variables(model)
    verification.verify_outputs(model, interface, context)
    verification.verify_resources(model)
    if options.min_runtime:
        require_runtime(model, options.min_runtime)

    # Apps may look up an imported model's tensors by the names that they have always had.
    if not interface.details.get("imported"):
        _name_ports(model)
    _add_metadata(model, interface, options)
    flatbuffer.compact(model)
    write_folder(model, interface, context.output)

    facts: dict[str, Any] = {"runtime": options.runtime}
    if options.runtime == "micro":
        facts["arena_bytes"] = verify_for_micro(model, interface, path, context)
    else:
        verification.verify_for_litert(interface, path, context)
    replace(interface, details={**interface.details, "arena_bytes": None, **facts}).write(context.output)
    facts |= {"min_runtime": str(oldest_runtime(model)), "ops": flatbuffer.op_counts(model)}
    context.record("tflite", {**facts, "custom_ops": flatbuffer.custom_ops(model)})


def _name_ports(model: Model) -> None:
    """Give input and output tensors their signature's names, for apps that go by tensor."""
    for definition in model.signatureDefs:
        for entry in (*reversed(definition.outputs), *definition.inputs):
            model.subgraphs[definition.subgraphIndex].tensors[entry.tensorIndex].name = entry.name


def _add_metadata(model: Model, interface: Interface, options: ExportOptions) -> None:
    # Runtimes read this one as a string of 16 bytes.
    entries = {"min_runtime_version": f"{oldest_runtime(model)}.0".ljust(16, "\0")}
    if tags := interface.details.get("tags"):
        entries["saved_model_tags"] = json.dumps(sorted(tags))
    for name, text in (entries | dict(sorted(options.metadata.items()))).items():
        flatbuffer.set_metadata(model, name, text.encode())
