"""A source as one module that takes and gives flat tensors, whatever it was loaded from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from modelbuild import BuildError, UsageError, did_you_mean
from modelbuild_tf import InputSpec
from modelbuild_torch.program import WRAPPED

#: Calls a module with inputs by name, and gives its outputs by name.
Call = Callable[[torch.nn.Module, Mapping[str, Any]], Mapping[str, torch.Tensor]]


@dataclass(frozen=True)
class Input:
    name: str
    dtype: torch.dtype
    #: None for an unknown dimension.
    shape: tuple[int | None, ...]
    #: The shape to trace with.
    example: tuple[int, ...]

    @property
    def is_waveform(self) -> bool:
        return self.dtype.is_floating_point and self.shape[-1:] == (None,) and set(self.shape[1:-1]) <= {1}

    def example_of_length(self, length: int) -> tuple[int, ...]:
        return (*self.example[:-1], length) if self.shape[-1:] == (None,) else self.example


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(
        self,
        module: torch.nn.Module,
        call: Call,
        inputs: Sequence[Input],
        constants: Mapping[str, Any],
        kept_outputs: Sequence[str],
    ) -> None:
        super().__init__()
        self.add_module(WRAPPED, module)
        self.inputs = inputs
        #: Tensors that the source's files lack, by their names there. Calls must not read them.
        self.absent: Mapping[str, torch.Tensor] = {}
        found: list[str] = []

        def run(tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
            given = {each.name: tensor for each, tensor in zip(inputs, tensors, strict=True)}
            outputs = _kept(call(module, {**constants, **given}), kept_outputs)
            found[:] = outputs
            return tuple(outputs.values())

        self._run = run
        #: Known after a call. It is a function because tracing puts back the attributes that a call changes.
        self.output_names: Callable[[], list[str]] = lambda: list(found)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self._run(tensors)


def dtype_of(name: str, spec: InputSpec, default: torch.dtype) -> torch.dtype:
    dtype = getattr(torch, spec.dtype.lower(), None) if spec.dtype else default
    if not isinstance(dtype, torch.dtype):
        hint = did_you_mean(str(spec.dtype), ("float32", "int64", "int32", "uint8", "bool"))
        raise bad_input(name, f"has the type `{spec.dtype}`, which PyTorch lacks", hint)
    return dtype


def constant(
    name: str, spec: InputSpec, dtype: torch.dtype, shape: Sequence[int | None] | None
) -> torch.Tensor:
    """An input's `value`, repeated to fill its shape."""
    try:
        tensor = torch.tensor(spec.value, dtype=dtype)
        if shape is None:
            return tensor
        own = (*[1] * (len(shape) - tensor.ndim), *tensor.shape)
        return tensor.expand([size or length for size, length in zip(shape, own, strict=True)]).clone()
    except (RuntimeError, TypeError, ValueError) as error:
        raise bad_input(
            name, f"cannot have that `value`: {error}", "give numbers that fit its shape"
        ) from error


def bad_input(name: str, cause: str, hint: str) -> UsageError:
    return UsageError(f"the input `{name}` {cause}", hint=hint, code="bad_input", key=f"source.inputs.{name}")


def _kept(outputs: Mapping[str, torch.Tensor], names: Sequence[str]) -> Mapping[str, torch.Tensor]:
    if not outputs:
        raise BuildError(
            "the model returns no tensor", hint="return tensors, in a tuple or a dict", key="source"
        )
    for name in names:
        if name not in outputs:
            hint = did_you_mean(name, outputs)
            raise UsageError(f"the model has no output `{name}`", hint=hint, key="source.outputs")
    return {name: outputs[name] for name in names} or outputs
