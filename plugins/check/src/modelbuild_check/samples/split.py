"""Dividing samples between a search and the final verdict, so that no input serves both."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from modelbuild import BuildError
from modelbuild_check.samples.folder import Batch, SamplesHeader, read_batches, write_batches
from modelbuild_check.samples.variants import with_variants
from modelbuild_formats import Interface

#: With fewer calibration samples than this, half of the check's are the better guide.
_FEWEST_TO_TUNE_ON = 100


def split(samples: Path, calibration: Path | None, tuning: Path, verdict: Path) -> None:
    """Tune on the calibration samples if they can stand in for the check's, and else on half of those."""
    interface = Interface.read(samples)
    pool, tuned = calibration, _stand_ins(calibration, samples) if calibration else set()
    if pool is None or not tuned:
        pool, tuned = samples, _every_other(samples)
    if not tuned:
        raise BuildError(
            "one distinct sample cannot both tune the model and check it",
            hint="give more samples under `check.data`",
            code="bad_samples",
        )
    header, unchecked = SamplesHeader.read(samples), interface.unchecked
    for_tuning = (batch for batch in _originals(pool) if batch.digest() in tuned)
    write_batches(
        tuning,
        interface,
        for_tuning,
        unchecked=unchecked,
        keep_going=True,
        made_up=SamplesHeader.read(pool).made_up,
    )
    for_verdict = (batch for batch in _originals(samples) if batch.digest() not in tuned)
    write_batches(
        verdict,
        interface,
        with_variants(for_verdict, interface, probes=header.probes),
        made_up=header.made_up,
        unchecked=unchecked,
        keep_going=True,
        tuning=SamplesHeader.read(tuning).origins,
    )


def _stand_ins(calibration: Path, samples: Path) -> set[bytes]:
    """The digests of calibration samples that the check lacks, if they are enough and labelled as it is."""
    needed = next(read_batches(samples)).extras.keys()
    apart = {batch.digest() for batch in read_batches(calibration) if batch.extras.keys() >= needed}
    apart -= {batch.digest() for batch in _originals(samples)}
    return apart if len(apart) >= min(_FEWEST_TO_TUNE_ON, SamplesHeader.read(samples).samples / 2) else set()


def _every_other(samples: Path) -> set[bytes]:
    """The digests of every second distinct call, counted by label so that both halves see every class."""
    seen: set[bytes] = set()
    groups: dict[tuple[str, bytes], list[bytes]] = {}
    for batch in _originals(samples):
        if (digest := batch.digest()) not in seen:
            seen.add(digest)
            label = b"".join(array.tobytes() for array in batch.extras.values())
            groups.setdefault((batch.call.signature, label), []).append(digest)
    turns: Counter[str] = Counter()
    chosen = set()
    for (signature, _), digests in groups.items():
        chosen.update(digests[(turns[signature] + 1) % 2 :: 2])
        turns[signature] += len(digests)
    return chosen


def _originals(folder: Path) -> Iterator[Batch]:
    return (batch for batch in read_batches(folder) if not batch.is_variant)
