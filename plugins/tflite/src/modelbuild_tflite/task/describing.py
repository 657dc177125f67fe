"""Writes `options.task` into a model."""

from __future__ import annotations

from dataclasses import replace

from modelbuild import Context
from modelbuild_data import Preprocessing, read_labels
from modelbuild_formats import CommonDetails, Interface, Tensor, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import FoldedPreprocessing
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.options import Task
from modelbuild_tflite.task import outputs, schema
from modelbuild_tflite.task.inputs import audio_input, image_input
from modelbuild_tflite.task.ports import main_ports, refusal

_OUTPUTS = {
    "audio_classifier": outputs.scores,
    "image_classifier": outputs.scores,
    "image_embedder": outputs.embeddings,
    "image_segmenter": outputs.masks,
    "object_detector": outputs.detections,
}


def describe_task(
    model: Model, interface: Interface, task: Task, given: Preprocessing | None, context: Context
) -> Interface:
    """The stage's inputs are those of `export_inputs`."""
    interface = _keep_one_signature(model, interface)
    inputs, results = main_ports(model)
    if len(inputs) != 1:
        hint = "make the others constants in the source, or remove `task`"
        raise refusal(f"feeds one input, and the model has {len(inputs)}", hint)
    (port,) = inputs
    preprocessing = given or Preprocessing()
    if task == "audio_classifier":
        described_input, folded = audio_input(port, preprocessing), FoldedPreprocessing()
    else:
        source = _before_quantization(port.spec, context)
        described_input, folded = image_input(port, source, preprocessing)
        if folded.folded_mean:
            context.remark(
                f"MediaPipe cannot prepare this input, so the model does: `{port.spec.name}` now "
                "takes RGB pixels from 0 to 255"
            )
        if given is None and source.dtype != "uint8":
            context.warn(
                "with no `preprocessing`, the metadata says that the model takes pixels from 0 to 255"
            )
        if preprocessing.resize == "crop":
            context.remark("MediaPipe stretches an image to fit; for `resize: crop`, the app crops it first")

    labels = read_labels(context.inputs["labels"]) if "labels" in context.inputs else ()
    described = _OUTPUTS[task](results, labels)
    if described.labels:
        lines = "".join(f"{name}\n" for name in described.labels)
        flatbuffer.packed_files(model)[outputs.LABEL_FILE] = lines.encode()
    elif task != "image_embedder":
        context.warn("the metadata has no class names, so apps get only numbers; list them under `labels`")
    metadata = schema.model_metadata(task, [described_input], described.tensors, described.custom)
    flatbuffer.set_metadata(model, "TFLITE_METADATA", metadata)
    return interface.with_details(folded)


def _before_quantization(port: Tensor, context: Context) -> Tensor:
    path = context.inputs.get("source_interface")
    sources = (
        (each for signature in Interface.read(path).signatures for each in signature.inputs) if path else ()
    )
    return next((each for each in sources if each.name == port.name), port)


def _keep_one_signature(model: Model, interface: Interface) -> Interface:
    """MediaPipe cannot run a model that has two, even if they are one graph, as in a Keras export."""
    aliases, default = flatbuffer.find_aliases(model), interface.signature().name
    names = [definition.signatureKey.decode() for definition in model.signatureDefs]
    if len({aliases.get(name, name) for name in names}) > 1:
        hint = f"choose one, as with `source.signatures: [{default}]`"
        raise refusal(f"runs one signature, and the model has {listed(names)}", hint)
    model.signatureDefs = [model.signatureDefs[names.index(default)]]
    dropped = {name: default for name in (*interface.aliases, *names) if name != default}
    return interface.with_details(replace(interface.details_as(CommonDetails), aliases=dropped))
