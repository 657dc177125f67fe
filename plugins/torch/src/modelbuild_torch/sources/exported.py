"""A `.pt2`, with the shapes and values that BUILD.yaml gives its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument

from modelbuild import BuildError, did_you_mean
from modelbuild_formats import shape_text
from modelbuild_tf import InputSpec
from modelbuild_torch.archive.signatures import PortNames
from modelbuild_torch.options import SourceOptions
from modelbuild_torch.program import dtype_name, input_values, traced_size
from modelbuild_torch.sources.model import Input, Model, bad_input, constant, dtype_of


def from_program(program: ExportedProgram, names: PortNames, options: SourceOptions) -> Model:
    signature = program.graph_signature
    arguments = [spec.arg for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
    results = [spec.arg for spec in signature.output_specs if spec.kind == OutputKind.USER_OUTPUT]

    def call(module: torch.nn.Module, inputs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        tensors = (inputs[name] for name in names.inputs)
        values = module(
            *(each.value if isinstance(each, ConstantArgument) else next(tensors) for each in arguments)
        )
        returned = (
            value for value, each in zip(values, results, strict=True) if isinstance(each, TensorArgument)
        )
        return dict(zip(names.outputs, returned, strict=True))

    inputs, constants = [], {}
    for each in _inputs(dict(zip(names.inputs, input_values(program), strict=True)), options.inputs):
        if (spec := options.inputs.get(each.name)) and spec.value is not None:
            constants[each.name] = constant(each.name, spec, each.dtype, each.shape)
        else:
            inputs.append(each)
    return Model(program.module(check_guards=False), call, inputs, constants, options.outputs)


def refuse_number_inputs(program: ExportedProgram) -> None:
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT and not isinstance(spec.arg, TensorArgument | ConstantArgument):
            message = f"the input `{spec.arg.name}` is a Python number, where an artifact takes only tensors"
            raise BuildError(message, hint="pass it as a tensor, and export the model again", key="source")


def _inputs(values: Mapping[str, torch.Tensor], specs: Mapping[str, InputSpec]) -> Iterator[Input]:
    #: By symbol, since inputs that share a dimension get the size that one of them is given.
    chosen: dict[str, int] = {}
    for name, spec in specs.items():
        if name not in values:
            raise bad_input(name, "is not one of the model's", did_you_mean(name, values))
        _check_spec(name, spec, values[name])
        for size, wanted in zip(values[name].shape, spec.dimensions or (), strict=False):
            if wanted and not isinstance(size, int) and chosen.setdefault(str(size), wanted) != wanted:
                cause = f"has a dimension of {wanted}, which is {chosen[str(size)]} elsewhere"
                raise bad_input(name, cause, "the model was exported with those two equal")
    for name, value in values.items():
        shape = tuple(size if isinstance(size, int) else chosen.get(str(size)) for size in value.shape)
        example = tuple(size or traced_size(own) for size, own in zip(shape, value.shape, strict=True))
        yield Input(name, value.dtype, shape, example)


def _check_spec(name: str, spec: InputSpec, value: torch.Tensor) -> None:
    again = "export the model again for that input, with `dynamic_shapes` for a size that varies"
    if dtype_of(name, spec, value.dtype) != value.dtype:
        raise bad_input(name, f"is {dtype_name(value.dtype)}, not {spec.dtype}", again)
    own = [size if isinstance(size, int) else None for size in value.shape]
    if (wanted := spec.dimensions) is not None and not (
        len(wanted) == len(own)
        and all(size in (None, other) for size, other in zip(own, wanted, strict=True))
    ):
        raise bad_input(name, f"has the shape {shape_text(own)}, not {shape_text(wanted)}", again)
