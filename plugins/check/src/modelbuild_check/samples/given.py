"""The samples that a target names, as calls of its model."""

from __future__ import annotations

from collections.abc import Iterator

from modelbuild import BuildError
from modelbuild_check.sample_source import SampleSource
from modelbuild_check.samples.binding import bind
from modelbuild_check.samples.folder import Batch
from modelbuild_check.samples.made_up import random_batches
from modelbuild_check.samples.reading import read_file, read_function
from modelbuild_formats import Interface


def given_batches(source: SampleSource, interface: Interface, origin: str, key: str) -> Iterator[Batch]:
    place = f"{key} ({file.path})" if (file := source.path or source.python) else key
    try:
        if source.path:
            yield from bind(read_file(source.path.path, interface), interface, source.signature, origin)
        elif source.python:
            yield from bind(read_function(source.python), interface, source.signature, origin)
        else:
            signatures = [interface.signature(source.signature)] if source.signature else interface.signatures
            yield from random_batches(signatures, source.random, source.range or (), origin)
    except BuildError as error:
        raise BuildError(f"{place}: {error.message}", hint=error.hint, code=error.code, key=key) from error
