"""The samples of any source that is not made up."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from modelbuild_data.arrays import read_arrays
from modelbuild_data.decoded import read_decoded
from modelbuild_data.functions import read_function
from modelbuild_data.sample import LABELS, UNNAMED, Sample
from modelbuild_data.sample_source import DecodedSource, SampleSource
from modelbuild_formats import Interface

_OTHER_NAMES_OF_LABELS = ("labels", "label", "y")


def read_samples(source: SampleSource, interface: Interface, inputs: Mapping[str, Path]) -> Iterator[Sample]:
    """Stream the samples of a source from `plan_data`. `inputs` are the running stage's."""
    ports = [tensor for signature in interface.signatures for tensor in signature.inputs]
    if isinstance(source, DecodedSource):
        tensors = interface.signature(source.signature).inputs
        return read_decoded(inputs["decoded"], inputs["labels"], tensors, source.preprocessing)
    if source.path:
        samples = read_arrays(source.path.path, ports)
    elif source.python:
        samples = read_function(source.python)
    else:
        raise ValueError("random samples are made up, not read")
    return _with_labels(samples, {tensor.name for tensor in ports})


def _with_labels(samples: Iterable[Sample], inputs: Collection[str]) -> Iterator[Sample]:
    """Labels that go by another name get the usual one too."""
    name = None
    for index, sample in enumerate(samples):
        name = name if index else _name_of_labels(sample, inputs)
        if name and name in sample.arrays:
            arrays = {**sample.arrays, LABELS: sample.arrays[name]}
            if UNNAMED in arrays:  # It stands for the input only while nothing else could.
                del arrays[name]
            sample = dataclasses.replace(sample, arrays=arrays)
        yield sample


def _name_of_labels(sample: Sample, inputs: Collection[str]) -> str | None:
    if LABELS in {*sample.arrays, *inputs}:
        return None
    for wanted in _OTHER_NAMES_OF_LABELS:
        for name, array in sample.arrays.items():
            # Fractions are a regression's targets, which are no classes.
            if (
                name.casefold() == wanted
                and name not in inputs
                and not (array.dtype.kind == "f" and (array % 1).any())
            ):
                return name
    return None
