"""Running models on XLA's CPU client."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import CannotRun, LoadedModel, Signature, Tensor, shape_text
from modelbuild_xla import hlo, jaxlib_api, modules, shapes
from modelbuild_xla.convolutions import expand_depthwise
from modelbuild_xla.errors import cause_of
from modelbuild_xla.jaxlib_api import Executable, Module, XlaError
from modelbuild_xla.modules import Shape
from modelbuild_xla.stablehlo_model import StableHloModel

_NEEDS_MORE_THAN_ONE_CPU = re.compile(r"custom.call|FFI handler|replica|partition", re.IGNORECASE)
#: How many executables are kept beside those for a batch of 1.
_MOST_OTHER_SHAPES = 64

Arrays = Sequence[NDArray[Any]]
#: A signature, and the shapes of its module's arguments.
_Key = tuple[str, tuple[Shape, ...]]


class LoadedStableHlo(LoadedModel):
    """Runs a model's modules, compiling each for the shapes that it is called with. Threads may share it."""

    def __init__(self, model: StableHloModel) -> None:
        self._model = model
        self._aliases = model.interface.aliases
        self._executables: dict[_Key, Executable] = {}
        self._other_shapes: list[_Key] = []
        self._compiling = threading.Lock()
        self._using_state = threading.Lock()
        self._state = dict(model.state)

    def reset(self) -> None:
        jaxlib_api.refuse_after_fork()
        with self._using_state:
            self._state = dict(self._model.state)

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        ports = self._model.interface.signature(signature)
        results = self.run(signature, [_argument(tensor, inputs[tensor.name]) for tensor in ports.inputs])
        return {tensor.name: value for tensor, value in zip(ports.outputs, results, strict=True)}

    def run(self, signature: str, inputs: Arrays) -> Arrays:
        """Like `call`, by position. The inputs must have the signature's types."""
        jaxlib_api.refuse_after_fork()
        entry = self._model.entries[signature]
        saved = [self._model.state[name] for name in entry.variables]
        executable = self.compile(signature, tuple([array.shape for array in (*inputs, *saved)]))
        if not entry.variables:
            results = executable(inputs)
            return results[: len(results) - len(entry.updates)]
        with self._using_state:
            results = executable([*inputs, *(self._state[name] for name in entry.variables)])
            count = len(results) - len(entry.updates)
            for position, value in zip(entry.updates, results[count:], strict=True):
                # A resource that is an input belongs to the caller, who passes it anew each time.
                if position >= len(inputs):
                    self._state[entry.variables[position - len(inputs)]] = value
        return results[:count]

    def compile(self, signature: str, sizes: tuple[Shape, ...]) -> Executable:
        """The executable for these shapes of the inputs and variables. It is made only once."""
        key = self._aliases.get(signature, signature), sizes
        if executable := self._executables.get(key):
            return executable
        with self._compiling:
            if key not in self._executables:
                ports = self._model.interface.signature(key[0])
                self._executables[key] = self._new_executable(ports, sizes)
                if sizes != self.smallest_shapes(ports):
                    self._other_shapes.append(key)
                if len(self._other_shapes) > _MOST_OTHER_SHAPES:
                    del self._executables[self._other_shapes.pop(0)]
            return self._executables[key]

    def smallest_shapes(self, signature: Signature) -> tuple[Shape, ...]:
        """Those of the inputs and variables, at a batch of 1 if the batch is dynamic."""
        return tuple(shapes.at_batch(tensor, 1) for tensor in self._model.parameters(signature))

    def _new_executable(self, signature: Signature, sizes: tuple[Shape, ...]) -> Executable:
        try:
            return Executable(self._module(signature, sizes))
        except XlaError as error:
            cause = cause_of(error)
            if _NEEDS_MORE_THAN_ONE_CPU.search(cause):
                raise CannotRun(f"one CPU device cannot run the module: {cause}") from error
            raise BuildError(f"XLA cannot compile `{signature.name}`: {cause}", code="xla_failed") from error

    def _module(self, signature: Signature, sizes: tuple[Shape, ...]) -> Module:
        return shapes.specialize(self._model.module(signature.name), sizes)


class LoadedArtifact(LoadedStableHlo):
    """Runs the HLO protos, for checks and servers alike. A dynamic batch other than 1 runs StableHLO."""

    def __init__(self, model: StableHloModel, read_hlo: Callable[[str], bytes]) -> None:
        """`read_hlo` gives a signature's HloModuleProto."""
        super().__init__(model)
        self._read_hlo = read_hlo

    def _module(self, signature: Signature, sizes: tuple[Shape, ...]) -> Module:
        if sizes == self.smallest_shapes(signature):
            module = hlo.to_module(self._read_hlo(signature.name))
        else:
            module = super()._module(signature, sizes)
        expand_depthwise(module)
        return module


def _argument(tensor: Tensor, value: NDArray[Any]) -> NDArray[Any]:
    if not modules.fits(value.shape, tensor.shape):
        raise ValueError(f"`{tensor.name}` must have the shape {shape_text(tensor.shape)}")
    return np.asarray(value, tensor.dtype)
