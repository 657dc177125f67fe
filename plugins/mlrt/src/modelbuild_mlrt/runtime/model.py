"""The runtime's public face: `load`, and signatures that take and give NumPy arrays."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Never

from numpy.typing import ArrayLike, NDArray

from modelbuild_formats import Signature
from modelbuild_formats.toolkit import SignatureFunction, by_name
from modelbuild_mlrt import bundle
from modelbuild_mlrt.runtime import requests
from modelbuild_mlrt.runtime.forks import refuse_after_fork
from modelbuild_mlrt.runtime.program import Program
from modelbuild_mlrt.runtime.tensors import to_array

Outputs = dict[str, NDArray[Any]]


def load(path: str | os.PathLike[str]) -> Model:
    """Load a `.mlrt` folder, which is not read again. Raises `BundleError` if it is damaged or too new."""
    refuse_after_fork()
    return Model(Program(Path(path)))


class Model:
    """A loaded bundle. Any number of threads may call it; it shares no state with other models."""

    def __init__(self, program: Program) -> None:
        self._program = program
        #: Callables that take inputs by name, and return a dict of arrays.
        self.signatures = by_name(_Function(program, each) for each in program.manifest.interface.signatures)

    def reset(self) -> None:
        """Return the variables and tables that calls write to their saved values."""
        refuse_after_fork()
        self._program.initialize(bundle.INITIALIZE_VARIABLES)


class _Function(SignatureFunction):
    def __init__(self, program: Program, signature: Signature) -> None:
        super().__init__(signature)
        self._program = program

    def __call__(self, /, *unnamed: Never, **inputs: ArrayLike) -> Outputs:
        """Raises `TypeError` or `ValueError` for a wrong input, and `ExecutionError` if an op fails."""
        return self._run(self._accept(inputs, unnamed))

    def start(self, inputs: Mapping[str, ArrayLike], *, timeout: float | None = None) -> Future[Outputs]:
        """Start a call, and return at once. The future's `cancel` stops it, even while it runs.

        After `timeout` seconds it is stopped too, and the future fails with `TimeoutError`.
        """
        if not isinstance(inputs, Mapping):
            raise TypeError(f"`start` takes a dict of inputs by name, not {type(inputs).__name__}")
        arguments = self._accept(inputs)
        return requests.start(lambda: self._run(arguments), timeout)

    def _accept(
        self, inputs: Mapping[str, ArrayLike], unnamed: tuple[object, ...] = ()
    ) -> list[NDArray[Any]]:
        refuse_after_fork()
        # Copies, or a variable could keep the caller's memory.
        return [array.copy() for array in self.arguments(inputs, unnamed)]

    def _run(self, arguments: list[NDArray[Any]]) -> Outputs:
        results = self._program.call(self.name, arguments)
        # A result may be a weight, a variable's buffer or part of a batch.
        return {
            spec.name: to_array(tensor).copy() for spec, tensor in zip(self.outputs, results, strict=True)
        }
