"""Faults that the converter lets through, found without running the model."""

from __future__ import annotations

from pathlib import Path

from modelbuild import BuildError, Context
from modelbuild_formats import Interface, Signature, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.ports import unsized_inputs
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.litert import loading_fault
from modelbuild_tflite.resources import find_resources, variables

#: Tried in turn for a dimension that is unknown. The last ones divide by most strides and group sizes.
_TRIAL_SIZES = (1, 2, 24, 64, 480)


def refuse_variables(model: Model) -> None:
    if names := [variable.name for variable in variables(model)]:
        raise BuildError(
            f"the model keeps state in the variables {listed(names)}, but `resource_variables` is false",
            hint="set `options: {resource_variables: true}`, or pass the state as inputs and outputs",
            code="resource_variables",
            key="options.resource_variables",
        )


def verify_resources(model: Model) -> None:
    """Refuse a variable or a table that is only ever read. A runtime gives garbage for it, or crashes."""
    resources = find_resources(model)
    if unset := [each.name for each in resources if each.users == {"READ_VARIABLE"}]:
        raise BuildError(
            f"the model reads the variables {listed(unset)}, which nothing assigns: their values were lost",
            hint="build from the SavedModel or Keras file that this model came from",
            code="unassigned_variable",
        )
    if resized := [each.name for each in resources if len(each.shapes) > 1]:
        raise BuildError(
            f"the variables {listed(resized)} change their shape, and a TFLite variable keeps its first",
            hint="give them a fixed shape, or pass the state as inputs and outputs",
            code="variable_shape",
        )
    if empty := [each.name for each in resources if each.users == {"HASHTABLE_FIND"}]:
        raise BuildError(
            f"the model looks up keys in the tables {listed(empty)}, which nothing fills",
            hint="build from the SavedModel that this model came from, with its `assets` folder",
            code="empty_table",
        )


def verify_outputs(model: Model, interface: Interface) -> None:
    """Refuse a model that has lost its ops. One that needs none, such as a lone Dropout, can be checked."""
    lost = []
    for definition in model.signatureDefs:
        subgraph = model.subgraphs[definition.subgraphIndex]
        filled = {index for op in subgraph.operators for index in op.outputs}.union(subgraph.inputs)
        for entry in definition.outputs:
            tensor = subgraph.tensors[entry.tensorIndex]
            has_values = flatbuffer.is_constant(model, tensor) or tensor.isVariable
            if not (entry.tensorIndex in filled or has_values or 0 in flatbuffer.indices(tensor.shape)):
                lost.append(entry.name.decode())
    has_ops = any(subgraph.operators for subgraph in model.subgraphs)
    if lost or (interface.unchecked and not has_ops):
        fault = f"no op computes the output {listed(lost)}" if has_ops else "the model has no ops"
        raise BuildError(
            f"{fault}, so it cannot give the source's answers",
            hint="see that the source's outputs depend on its inputs, and that no pass removes ops",
            code="empty_model",
        )


def verify_for_litert(interface: Interface, path: Path, context: Context) -> None:
    """Have LiteRT verify the file, and prepare the ops of each signature."""
    for signature in interface.signatures:
        _verify_signature(signature, path, context, will_be_run=not interface.unchecked)
    if unsized := unsized_inputs(interface):
        context.warn(
            f"the size of {listed(unsized)} is unknown, so an app must resize it before allocating tensors; "
            "to fix a size, give it under `source.inputs`"
        )


def _verify_signature(signature: Signature, path: Path, context: Context, will_be_run: bool) -> None:
    shapes = {port.name: port.shape for port in signature.inputs if port.shape is not None}
    is_ranked = len(shapes) == len(signature.inputs)
    # Only real inputs can show that some size other than the batch suits the model, so leave that to them.
    is_sized = all(shape != (None,) and None not in shape[1:] for shape in shapes.values())
    faults = []
    for size in _TRIAL_SIZES if any(None in shape for shape in shapes.values()) else (1,):
        sizes = {name: [size if each is None else each for each in shape] for name, shape in shapes.items()}
        allocate = is_ranked and (is_sized or not will_be_run)
        if not (fault := loading_fault(path, {signature.name: sizes} if allocate else {})):
            return
        faults.append(fault)
    if will_be_run and len(set(faults)) > 1:
        # A fault that changes with the size may end at some other size, as for a reshape to 100 rows.
        context.warn(f"LiteRT cannot prepare `{signature.name}` for a batch of 1: {faults[0]}")
        return
    hint = "change the op's types or attributes in the source; `options: {mlir: true}` shows the ops"
    if unsized := [name for name, shape in shapes.items() if None in shape]:
        hint = f"if {listed(unsized)} takes only certain sizes, give one under `source.inputs`; else {hint}"
    elif scalars := [port.name for port in signature.inputs if not port.shape]:
        hint = f"if {listed(scalars)} is no scalar, give its shape under `source.inputs`; else {hint}"
    raise BuildError(f"LiteRT cannot load the model: {faults[0]}", hint=hint, code="invalid_model")
