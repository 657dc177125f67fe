"""The whole tensors of a single call, as `build run` reads and writes them."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.samples.tensors import by_input_name, converted, fits, wrong_shape
from modelbuild_data.toolkit import StoredArray, open_arrays
from modelbuild_formats import Signature, Tensor, listed, shape_text

_VALUES_SHOWN = 12


def read_whole(
    path: Path | None, signature: Signature, warn: Callable[[str], None]
) -> dict[str, NDArray[Any]]:
    if path is None:
        return by_input_name({}, signature)
    with open_arrays(path) as stored:
        arrays = by_input_name(stored, signature)
        tensors = {tensor.name: _fitted(arrays.pop(tensor.name), tensor) for tensor in signature.inputs}
    if arrays:
        warn(f"`{signature.name}` has no input for {listed(arrays)} of --inputs")
    return tensors


def _fitted(array: StoredArray, tensor: Tensor) -> NDArray[Any]:
    for shape in (array.shape, (1, *array.shape)):
        if fits(shape, tensor.shape):
            return converted(array.whole().reshape(shape), tensor)
    hint = "give the whole tensor of one call; for another size, set its shape under `source.inputs`"
    raise wrong_shape(f"has shape {shape_text(array.shape)}", tensor, hint)


def write_npz(path: Path, tensors: Mapping[str, NDArray[Any]], mark: str) -> None:
    """Unlike `np.savez`, this takes any name, such as `file`, and stores no time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, tensor in tensors.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.extra = b"mb" + len(mark).to_bytes(2, "little") + mark.encode()  # Readers skip this field.
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, tensor, allow_pickle=False)


def describe(tensor: NDArray[Any]) -> dict[str, Any]:
    return {
        "dtype": "string" if tensor.dtype.kind == "S" else tensor.dtype.name,
        "shape": tensor.shape,
        "size": tensor.size,
        "first_values": [_as_json(value) for value in tensor.flat[:_VALUES_SHOWN].tolist()],
    }


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value) if isinstance(value, complex) or not math.isfinite(value) else value
