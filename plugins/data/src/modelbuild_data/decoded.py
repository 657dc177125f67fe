"""Reading a `data.decoded` folder: scaling its values, and numbering its classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import did_you_mean
from modelbuild_data.decoding import LABEL, Summary
from modelbuild_data.labels import number_name, read_labels
from modelbuild_data.preprocessing import Preprocessing
from modelbuild_data.sample import LABELS, Sample, bad_samples
from modelbuild_formats import Tensor, listed, read_calls, read_header, shape_text


def read_decoded(
    folder: Path, labels: Path, inputs: Sequence[Tensor], preprocessing: Preprocessing
) -> Iterator[Sample]:
    answers = _Answers(Summary.read(folder / "summary.json"), read_labels(labels))
    tensors = {tensor.name: tensor for tensor in inputs}
    count = read_header(folder)["count"]
    for call in read_calls(folder):
        arrays = dict(call.tensors)
        label = arrays.pop(LABEL, None)
        for name in arrays.keys() & tensors.keys():
            arrays[name] = _scaled(arrays[name], tensors[name], preprocessing)
        if label is not None and LABELS not in tensors and (answer := answers.of(label.item())) is not None:
            arrays[LABELS] = np.asarray(answer)
        yield Sample(arrays, out_of=count)


def _scaled(array: NDArray[Any], tensor: Tensor, preprocessing: Preprocessing) -> NDArray[Any]:
    if not preprocessing.changes_values or not ("float" in tensor.dtype or tensor.scale is not None):
        # An input of bytes takes pixels as they are, as it would from a camera.
        is_signed = array.dtype == np.uint8 and tensor.dtype == "int8"
        return (array.astype(np.int16) - 128) if is_signed else array
    mean, std = (_per_channel(values, array, tensor) for values in (preprocessing.mean, preprocessing.std))
    return np.asarray((array - mean) / std)


def _per_channel(values: Sequence[float], array: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
    numbers = np.array(values, np.result_type(array, np.float32))
    if len(values) == 1:
        return numbers.reshape(())
    if array.shape[-1:] == (len(values),):
        return numbers
    if array.shape[:1] == (len(values),):
        return numbers.reshape(-1, *[1] * (array.ndim - 1))
    raise bad_samples(
        f"`preprocessing` has {len(values)} channels, and `{tensor.name}` is {shape_text(tensor.shape)}",
        "give `mean` and `std` one number, or one for each channel or column",
    )


class _Answers:
    """Turns the data's labels into the model's class numbers."""

    def __init__(self, found: Summary, names: Sequence[str]) -> None:
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(name, []).append(position)
        numbers = [number_name(number) for number in found.numbers]
        #: Whether numbers are the names of classes, and not their positions or a regression's targets.
        self._by_name = bool(found.names) or all(name in self._positions for name in numbers)
        self._are_whole = all(number.is_integer() for number in found.numbers)
        if names and self._by_name:
            self._require([*found.names, *numbers])
        elif names:
            self._require([number_name(each) for each in found.numbers if each not in range(len(names))])

    def of(self, label: bytes | float) -> float | None:
        """None if the classes' order is unknown, of which `data.labels` has warned."""
        if not self._by_name:
            return int(label) if self._are_whole else float(label)
        name = label.decode() if isinstance(label, bytes) else number_name(label)
        positions = self._positions.get(name, [])
        if len(positions) > 1:
            cause = (
                f"`labels` has the class `{name}` on lines {listed((n + 1 for n in positions), form='{}')}"
            )
            raise bad_samples(cause, "give each a name of its own")
        return positions[0] if positions else None

    def _require(self, classes: Sequence[str]) -> None:
        if lacking := [name for name in classes if name not in self._positions]:
            raise bad_samples(
                f"the data has the class{'es' * (len(lacking) > 1)} {listed(lacking)}, which `labels` lacks",
                f"for `{lacking[0]}`, {did_you_mean(lacking[0], self._positions)}",
            )
