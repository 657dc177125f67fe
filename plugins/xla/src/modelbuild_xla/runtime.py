"""Running models on XLA's CPU client."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import CannotRun, LoadedModel, Signature, Tensor, shape_text
from modelbuild_xla import hlo, jaxlib_api, modules, shapes
from modelbuild_xla.errors import cause_of
from modelbuild_xla.jaxlib_api import Executable, XlaError
from modelbuild_xla.modules import Shape
from modelbuild_xla.stablehlo_model import HLO_PROTO, Entry, StableHloModel

_NEEDS_MORE_THAN_ONE_CPU = re.compile(r"custom.call|FFI handler|replica|partition", re.IGNORECASE)


class LoadedStableHlo(LoadedModel):
    """Runs the StableHLO modules, compiling each for the shapes that it is called with."""

    def __init__(self, model: StableHloModel) -> None:
        self._model = model
        self._executables: dict[tuple[Entry, tuple[Shape, ...]], Executable] = {}
        self.reset()

    def reset(self) -> None:
        self._state = dict(self._model.state)

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        ports, entry = self._model.interface.signature(signature), self._model.entries[signature]
        arguments = [_argument(tensor, inputs[tensor.name]) for tensor in ports.inputs]
        arguments += [self._state[name] for name in entry.variables]
        results = self._executable(ports, tuple(argument.shape for argument in arguments))(arguments)

        for position, value in zip(entry.updates, results[len(ports.outputs) :], strict=True):
            # A resource that is an input belongs to the caller, who passes it anew each time.
            if position >= len(ports.inputs):
                self._state[entry.variables[position - len(ports.inputs)]] = value
        return {tensor.name: value for tensor, value in zip(ports.outputs, results, strict=False)}

    def _executable(self, signature: Signature, sizes: tuple[Shape, ...]) -> Executable:
        key = self._model.entries[signature.name], sizes
        if key not in self._executables:
            try:
                self._executables[key] = Executable(self._code(signature, sizes))
            except XlaError as error:
                cause = cause_of(error)
                if _NEEDS_MORE_THAN_ONE_CPU.search(cause):
                    raise CannotRun(f"one CPU device cannot run the module: {cause}") from error
                raise BuildError(
                    f"XLA cannot compile `{signature.name}`: {cause}", code="xla_failed"
                ) from error
        return self._executables[key]

    def _code(self, signature: Signature, sizes: tuple[Shape, ...]) -> bytes:
        return jaxlib_api.bytecode(shapes.specialize(self._model.entries[signature.name].module(), sizes))


class LoadedArtifact(LoadedStableHlo):
    """Runs the HLO protos. Only a dynamic batch other than 1 falls back to StableHLO."""

    def __init__(self, folder: Path) -> None:
        super().__init__(StableHloModel.read(folder))
        self._folder = folder

    def _code(self, signature: Signature, sizes: tuple[Shape, ...]) -> bytes:
        if list(sizes) != [shapes.at_batch(tensor, 1) for tensor in self._model.parameters(signature)]:
            return super()._code(signature, sizes)
        proto = self._folder / (self._model.stems()[signature.name] + HLO_PROTO)
        return hlo.to_code(proto.read_bytes())


def _argument(tensor: Tensor, value: NDArray[Any]) -> NDArray[Any]:
    if not modules.fits(value.shape, tensor.shape):
        raise ValueError(f"`{tensor.name}` must have the shape {shape_text(tensor.shape)}")
    return np.asarray(value, tensor.dtype)
