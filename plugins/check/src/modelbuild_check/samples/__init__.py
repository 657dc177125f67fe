"""Samples in every form that BUILD.yaml allows, validated and written as a `samples` folder."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from modelbuild import Context
from modelbuild_check.samples.folder import Batch, SamplesHeader, read_batches, write_batches
from modelbuild_check.samples.given import given_batches
from modelbuild_check.samples.made_up import random_batches
from modelbuild_check.samples.variants import with_variants
from modelbuild_data import SampleSource
from modelbuild_formats import Interface, counted, listed

__all__ = ["write_calibration", "write_check_samples"]

_FEW_SAMPLES = 10
#: Repeats are looked for among this many calls, which bounds the memory that takes.
_MOST_REMEMBERED = 10_000
# Of unlabelled calibration samples a check takes about this many bytes, within these numbers of calls.
_BORROWED_BYTES = 8 * 2**20
_FEWEST_BORROWED, _MOST_BORROWED = 16, 256


def write_calibration(source: SampleSource, interface: Interface, context: Context, *, key: str) -> None:
    """Fill a stage's output with calibration samples. Errors point at the target's `key`."""
    batches = given_batches(source, interface, context.inputs, "calibration", key)
    write_batches(context.output, interface, batches, made_up=source.random is not None)
    header = SamplesHeader.read(context.output)
    if zeros := [name for name, bounds in header.ranges.items() if not any(bounds)]:
        context.warn(
            f"calibration gives only zeros for {listed(zeros)}, and so no range; "
            "give typical values, such as the state that earlier calls return"
        )
    count = max(header.signatures.values())
    if count < _FEW_SAMPLES:
        context.warn(
            f"calibration has only {counted(count, 'sample')}; so few can miss the range of real inputs, "
            "and a hundred or more is usual"
        )
    first = itertools.islice(read_batches(context.output), _MOST_REMEMBERED)
    digests = [batch.digest() for batch in first if batch.call.tensors]
    if 0 < 2 * len(set(digests)) <= len(digests):
        context.warn(
            f"calibration samples are repeated: only {len(set(digests))} of {len(digests)} are distinct"
        )


def write_check_samples(
    source: SampleSource | None,
    calibration: Path | None,
    interface: Interface,
    folder: Path,
    inputs: Mapping[str, Path] | None = None,
    *,
    probes: bool = True,
) -> None:
    """Write the user's data, or else calibration samples, with random calls for signatures that they miss."""
    given: Iterable[Batch] = ()
    if source:
        origin = "data" if source.random is None else "random"
        given = given_batches(source, interface, inputs or {}, origin, "check.data")
    elif calibration:
        given = _borrowed(calibration)
    made_up = not source and calibration is not None and SamplesHeader.read(calibration).made_up
    batches: Iterable[Batch] = ()
    if source or not interface.unchecked:
        batches = with_variants(
            _covering(given, interface), interface, probes=probes and not interface.unchecked
        )
    write_batches(
        folder,
        interface,
        batches,
        unchecked=interface.unchecked,
        keep_going=True,
        made_up=made_up,
        probes=probes,
    )


def _borrowed(calibration: Path) -> Iterator[Batch]:
    """All labelled samples, for their accuracy; of others, enough to measure the error, evenly spread."""
    header = SamplesHeader.read(calibration)
    affordable = _BORROWED_BYTES * header.count // max((calibration / "tensors.bin").stat().st_size, 1)
    step = math.ceil(header.count / min(max(affordable, _FEWEST_BORROWED), _MOST_BORROWED))
    positions = {signature: itertools.count() for signature in header.signatures}
    for batch in read_batches(calibration):
        if next(positions[batch.call.signature]) % step == 0 or batch.labelled:
            yield batch


def _covering(given: Iterable[Batch], interface: Interface) -> Iterator[Batch]:
    missed = {signature.name: signature for signature in interface.signatures}
    for batch in given:
        missed.pop(batch.call.signature, None)
        yield batch
    yield from random_batches(list(missed.values()), landmarks=interface.landmarks)
