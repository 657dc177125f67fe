"""Keras 3 cannot load what it saved after `model.quantize("int8")`, if that reached inside another layer.

The projections of an attention layer, and those in a user's own block, have no entry in the
configuration. So they come back as float layers, and their int8 weights do not fit.

Before: EinsumDense(float32) <- int8 kernel, bias, scale: an error
After:  EinsumDense(int8) <- int8 kernel, bias, scale
"""

from __future__ import annotations

import contextlib
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import h5py
import keras

from modelbuild_formats import Repair, listed
from modelbuild_tf.sources.keras.file import WEIGHTS, KerasFile


@dataclass(frozen=True)
class QuantizedSublayers(Repair[KerasFile, str]):
    """Try it once loading has failed. Each place is the path of an int8 weight."""

    name = "quantized_sublayers"

    #: Loads the model.
    load: Callable[[], object]

    def find(self, file: KerasFile) -> list[str]:
        if file.container != "archive" or file.package != "keras":
            return []
        names: list[str] = []
        with zipfile.ZipFile(file.path) as archive, h5py.File(archive.open(WEIGHTS)) as weights:
            weights.visit(names.append)
            return [name for name in names if getattr(weights[name], "dtype", None) == "int8"]

    def rewrite(self, file: KerasFile, weights: Sequence[str]) -> str | None:
        quantized: list[str] = []
        with contextlib.ExitStack() as patches:
            for kind in (keras.layers.Dense, keras.layers.EinsumDense, keras.layers.Embedding):
                load = _quantizing_first(kind.load_own_variables, quantized)
                patches.enter_context(mock.patch.object(kind, "load_own_variables", load))
            self.load()
        return f"made {listed(quantized, 3)} int8, as the saved weights are" if quantized else None


def _quantizing_first(load: Callable[[Any, Any], None], quantized: list[str]) -> Callable[[Any, Any], None]:
    def load_own_variables(layer: Any, store: Any) -> None:
        if layer.built and not layer.quantization_mode and store["0"].dtype == "int8":
            layer.quantize("int8")
            quantized.append(layer.path or layer.name)
        load(layer, store)

    return load_own_variables
