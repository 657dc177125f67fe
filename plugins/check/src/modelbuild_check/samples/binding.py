"""Turning samples into calls: by input name, with the batch axis that the model wants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_check.samples.folder import Arrays, Batch
from modelbuild_check.samples.tensors import LABELS, by_input_name, converted, fits, wrong_shape
from modelbuild_data.toolkit import Sample
from modelbuild_formats import Call, Interface, Signature, Tensor, listed, shape_text


def bind(
    samples: Iterable[Sample], interface: Interface, signature: str | None, origin: str
) -> Iterator[Batch]:
    """Calls of the named signature, or else of every signature that a sample fits."""
    binders = {each.name: _Binder(each, origin) for each in interface.signatures}
    default = interface.signature().name
    takers = [name for name in dict.fromkeys([default, *binders]) if binders[name].signature.inputs]
    index = -1
    for index, sample in enumerate(samples):
        named = sample.signature or signature
        candidates = [interface.signature(named).name] if named else takers or [default]
        refusals = []
        for name in candidates:
            try:
                yield from binders[name].take(sample, index)
            except BuildError as refusal:
                if binders[name].names and binders[name].is_named_by(sample):
                    raise  # Earlier samples fitted, so this one is at fault.
                refusals.append((not binders[name].is_named_by(sample), refusal))
        if len(refusals) == len(candidates):
            raise min(refusals, key=lambda entry: entry[0])[1]
    if index < 0:
        raise BuildError("there are no samples", hint="give at least one", code="bad_samples")
    for binder in binders.values():
        yield from binder.flush()


class _Binder:
    """Makes one signature's calls, holding rows back until they fill its batch axis."""

    def __init__(self, signature: Signature, origin: str) -> None:
        self.signature = signature
        #: The names of the arrays in the samples taken so far.
        self.names: list[str] = []
        self._origin = origin
        self._rows: list[tuple[Arrays, Arrays]] = []
        self._batch_size = 1

    def is_named_by(self, sample: Sample) -> bool:
        return all(tensor.name in sample.arrays for tensor in self.signature.inputs)

    def take(self, sample: Sample, index: int) -> Iterator[Batch]:
        extras = by_input_name(sample.arrays, self.signature)
        if self.names and self.names != sorted(sample.arrays):
            raise BuildError(
                f"sample {index} has {listed(sample.arrays)}, but earlier ones have {listed(self.names)}",
                hint="give every sample the same keys",
                code="bad_samples",
            )
        given = {tensor: _valid(extras.pop(tensor.name), tensor, index) for tensor in self.signature.inputs}
        as_rows = {tensor: _as_rows(array, tensor, sample) for tensor, array in given.items()}
        rows = {tensor: array for tensor, array in as_rows.items() if array is not None}
        inputs = {tensor.name: rows.get(tensor, array) for tensor, array in given.items()}
        if not rows:
            yield self._batch(inputs, _stacked([extras]), 1, None)
        elif len(rows) < len(inputs):
            if self._common_batch_size(rows) > 1 or any(len(array) > 1 for array in rows.values()):
                raise _unclear_batch(inputs)
            yield self._batch(inputs, _stacked([extras]), 1, 1)
        else:
            self._batch_size = self._common_batch_size(rows)
            for row in _each_row(inputs, extras):
                self._rows.append(row)
                if len(self._rows) == self._batch_size:
                    yield from self.flush()
        self.names = sorted(sample.arrays)

    def flush(self) -> Iterator[Batch]:
        if self._rows:
            inputs, extras = zip(*self._rows, strict=True)
            self._rows = []
            filled = [inputs[index % len(inputs)] for index in range(self._batch_size)]
            yield self._batch(_stacked(filled), _stacked(extras), len(inputs), self._batch_size)

    def _batch(self, inputs: Arrays, extras: Arrays, samples: int, rows: int | None) -> Batch:
        call = Call(self.signature.name, inputs, reset=LABELS in extras)
        return Batch(call, self._origin, extras, samples, rows)

    @staticmethod
    def _common_batch_size(rows: Mapping[Tensor, NDArray[Any]]) -> int:
        sizes = {tensor.shape[0] for tensor in rows if tensor.shape and tensor.shape[0]} or {1}
        if len(sizes) > 1:
            raise _unclear_batch(tensor.name for tensor in rows)
        return sizes.pop()


def _valid(array: NDArray[Any], tensor: Tensor, index: int) -> NDArray[Any]:
    if array.dtype.kind in "fc" and not np.isfinite(array).all():
        raise BuildError(
            f"`{tensor.name}` has {'NaN' if np.isnan(array).any() else 'an infinity'} in sample {index}",
            hint="samples must be finite: drop or repair that one",
            code="bad_samples",
        )
    return converted(array, tensor)


def _as_rows(array: NDArray[Any], tensor: Tensor, sample: Sample) -> NDArray[Any] | None:
    """The array as rows of the input's batch axis, or None if it is the whole input as it stands."""
    if fits(array.shape, tensor.shape):
        return None
    if tensor.shape:
        # A grey image often comes without its channel axis, and a function may yield batches of any size.
        readings = [array[None], array[None, ..., None]] if tensor.shape[-1] == 1 else [array[None]]
        for rows in readings if sample.out_of else [*readings, array]:
            if fits(rows.shape, (None, *tensor.shape[1:])):
                return rows
    found = f"has shape {shape_text(array.shape)}"
    if sample.out_of:
        found = (
            f"has shape {shape_text((sample.out_of, *array.shape))}, so a sample is {shape_text(array.shape)}"
        )
    raise wrong_shape(found, tensor, "each sample needs the input's shape, with or without the batch axis")


def _each_row(inputs: Arrays, extras: Arrays) -> Iterator[tuple[Arrays, Arrays]]:
    count = len(next(iter(inputs.values())))
    along_axis = [*inputs.values(), *(extras.values() if count != 1 else ())]
    if any(array.shape[:1] != (count,) for array in along_axis):
        raise _unclear_batch([*inputs, *extras])
    for row in range(count):
        of_row = extras if count == 1 else {name: array[row, ...] for name, array in extras.items()}
        yield {name: array[row, ...] for name, array in inputs.items()}, of_row


def _stacked(rows: Iterable[Arrays]) -> Arrays:
    first, *others = rows
    try:
        return {name: np.stack([first[name], *(row[name] for row in others)]) for name in first}
    except ValueError as error:
        raise _unclear_batch(first) from error


def _unclear_batch(names: Iterable[str]) -> BuildError:
    return BuildError(
        f"the samples of {listed(names)} do not make up one batch of the size that the model takes",
        hint="give each sample the whole shape of its input, batch axis included",
        code="bad_samples",
    )
