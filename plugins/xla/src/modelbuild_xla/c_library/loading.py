"""A built library, called as a C program would call it."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name of bfloat16.
import numpy as np
from numpy.typing import NDArray

from modelbuild_formats import CannotRun, Interface, LoadedModel
from modelbuild_formats.toolkit import SignatureFunction
from modelbuild_xla.c_library.names import LIBRARY, LibraryDetails


class LoadedLibrary(LoadedModel):
    """For a stage's process, at whose end the model is freed."""

    def __init__(self, folder: Path) -> None:
        interface = Interface.read(folder)
        self._details = interface.details_as(LibraryDetails)
        self._signatures = {each.name: SignatureFunction(each) for each in interface.signatures}
        try:
            self._library = ctypes.CDLL(str((folder / LIBRARY).absolute()))
        except OSError:
            raise CannotRun("the C library was compiled for another kind of machine") from None
        create = self._library[f"{self._details.c_prefix}_create"]
        create.restype = ctypes.c_void_p
        self._model = ctypes.c_void_p(create())
        if not self._model:
            raise CannotRun("this machine lacks the instructions or the memory that the C library needs")

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        ports = self._signatures[signature]
        arguments = [np.require(array, requirements=["C", "A"]) for array in ports.arguments(inputs)]
        outputs = {
            each.name: np.empty([size or 0 for size in each.shape or ()], each.dtype)
            for each in ports.outputs
        }
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (*arguments, *outputs.values()))
        self._library[self._details.c_functions[signature]](self._model, *pointers)
        return outputs

    def reset(self) -> None:
        self._library[f"{self._details.c_prefix}_reset"](self._model)
