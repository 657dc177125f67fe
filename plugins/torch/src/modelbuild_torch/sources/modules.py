"""An `nn.Module` in Python, with the inputs that BUILD.yaml declares."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from modelbuild import BuildError, PythonFile, UsageError, did_you_mean
from modelbuild_formats import listed
from modelbuild_tf import InputSpec
from modelbuild_torch.errors import described
from modelbuild_torch.port_names import Place, output_names
from modelbuild_torch.sources.model import Input, Model, bad_input, constant, dtype_of

_HOLDS_INTEGERS = re.compile(r"(.*_)?ids|(.*_)?attention_mask")
# To trace unknown dimensions with. PyTorch takes 0 and 1 for constants, and images must survive strides.
_EXAMPLE_BATCH, _EXAMPLE_LENGTH = 2, 64


def build_module(file: PythonFile, *arguments: Any) -> torch.nn.Module:
    """What the user's function or class gives."""
    # Whatever the weights leave out must be the same in the import and in the reference.
    torch.manual_seed(0)
    made = file.load()
    try:
        module = made if isinstance(made, torch.nn.Module) else made(*arguments)
    except Exception as error:
        cause = f"`{file.attribute}` raised {described(error)}"
        raise _bad_module(cause) from error
    if not isinstance(module, torch.nn.Module):
        raise _bad_module(f"`{file.attribute}` gave {type(module).__name__}, not an nn.Module")
    return module


def takes_a_model(file: PythonFile) -> bool:
    made = file.load()
    return (
        callable(made) and not isinstance(made, torch.nn.Module) and bool(_required(inspect.signature(made)))
    )


def from_module(module: torch.nn.Module, specs: Mapping[str, InputSpec], outputs: Sequence[str]) -> Model:
    inputs, constants = [], {}
    for name in _in_order(inspect.signature(module.forward), specs):
        spec = specs[name]
        dtype = dtype_of(name, spec, torch.int64 if _HOLDS_INTEGERS.fullmatch(name) else torch.float32)
        if spec.value is not None:
            is_tensor = spec.dtype or spec.shape is not None or isinstance(spec.value, list)
            constants[name] = constant(name, spec, dtype, spec.dimensions) if is_tensor else spec.value
        elif (shape := spec.dimensions) is None:
            raise bad_input(name, "has no shape", "give it one, such as `{shape: [1, 3, 224, 224]}`")
        else:
            example = tuple(
                size or (_EXAMPLE_LENGTH if axis else _EXAMPLE_BATCH) for axis, size in enumerate(shape)
            )
            inputs.append(Input(name, dtype, shape, example))
    return Model(module.cpu().eval(), _call, inputs, constants, outputs)


def _in_order(signature: inspect.Signature, specs: Mapping[str, InputSpec]) -> list[str]:
    """The declared inputs, as `forward` orders them."""
    named = [
        name
        for name, each in signature.parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    others = [name for name in specs if name not in named]
    missing = [name for name in _required(signature) if name not in specs]
    # A Hugging Face model takes any keyword, and would ignore a misspelt one.
    if others and (named or len(named) == len(signature.parameters)):
        raise bad_input(
            others[0], "is not an argument of `forward`", did_you_mean(others[0], missing or named)
        )
    if missing or not specs:
        first = [*missing, *named, "x"][0]
        raise UsageError(
            f"the model's code does not say what shape {listed(missing or [first])} has",
            hint=f"add its shape to the source, like `inputs: {{{first}: {{shape: [1, 3, 224, 224]}}}}`",
            code="unknown_shape",
            key="source",
        )
    return [*(name for name in named if name in specs), *others]


def _required(signature: inspect.Signature) -> list[str]:
    return [
        name
        for name, each in signature.parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _call(module: torch.nn.Module, inputs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    parameters = list(inspect.signature(module.forward).parameters.values())
    by_position = parameters[0].kind in (parameters[0].VAR_POSITIONAL, parameters[0].POSITIONAL_ONLY)
    found = dict(_tensors(module(*inputs.values()) if by_position else module(**inputs), ()))
    return dict(zip(output_names(list(found)), found.values(), strict=True))


def _tensors(value: Any, place: Place) -> Iterator[tuple[Place, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield place, value
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _tensors(item, (*place, index))
    elif isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        for key, item in (value if isinstance(value, Mapping) else vars(value)).items():
            yield from _tensors(item, (*place, str(key)))


def _bad_module(cause: str) -> BuildError:
    hint = "name a function or a class that takes no argument and gives the model"
    return BuildError(cause, hint=hint, code="python_failed", key="source.module")
