"""The samples that a target names, as calls of its model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from modelbuild import BuildError
from modelbuild_check.samples.binding import bind
from modelbuild_check.samples.folder import Batch
from modelbuild_check.samples.made_up import random_batches
from modelbuild_data import SampleSource
from modelbuild_data.toolkit import read_samples
from modelbuild_formats import Interface


def given_batches(
    source: SampleSource, interface: Interface, inputs: Mapping[str, Path], origin: str, key: str
) -> Iterator[Batch]:
    place = f"{key} ({file.path})" if (file := source.path or source.python) else key
    try:
        if source.random is None:
            yield from bind(read_samples(source, interface, inputs), interface, source.signature, origin)
        else:
            signatures = [interface.signature(source.signature)] if source.signature else interface.signatures
            yield from random_batches(
                signatures, source.random, source.range or (), origin, interface.landmarks
            )
    except BuildError as error:
        raise BuildError(f"{place}: {error.message}", hint=error.hint, code=error.code, key=key) from error
