"""Calls that a check derives from the samples, to learn what they alone would not show."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.precision import is_quantized, precision_of
from modelbuild_check.samples.folder import Arrays, Batch
from modelbuild_check.samples.probes import Prober
from modelbuild_formats import Call, Interface, Signature

# Variants are made of the first calls: between these numbers of them, as far as they hold few enough values.
_FEWEST_KEPT, _MOST_KEPT = 3, 128
# Random calls are much alike, but real samples differ in how they amplify rounding.
_MOST_RANDOM_VALUES, _MOST_GIVEN_VALUES = 2**19, 2**22
_REPLAYED = _PROBED = 4
#: The largest share of itself by which a faint value is moved.
_MOST_MOVED = 2**-10


def with_variants(batches: Iterable[Batch], interface: Interface, *, probes: bool) -> Iterator[Batch]:
    """The batches, then nudges, pairs, replays and probes.

    The n-th nudge is the n-th call with its float inputs moved by a rounding error. How far the source's
    outputs move in turn is how far a faithful artifact may differ.

    A pair is two calls joined along a batch axis of unknown size.

    Replays repeat labelled samples without the reset between them, so that state is compared too.
    """
    kept: list[Batch] = []
    firsts: dict[str, list[Arrays]] = {}
    values, keeping = 0, True
    for batch in batches:
        yield batch
        values += sum(tensor.size for tensor in batch.call.tensors.values())
        affordable = values <= (_MOST_GIVEN_VALUES if batch.is_given else _MOST_RANDOM_VALUES)
        keeping = keeping and len(kept) < (_MOST_KEPT if affordable else _FEWEST_KEPT)
        if keeping:
            kept.append(batch)
        if len(calls := firsts.setdefault(batch.call.signature, [])) < _PROBED:
            calls.append(batch.call.tensors)

    # What is made from a quantized source is not held to rounding.
    is_float = not is_quantized(interface)
    nudger = _Nudger(precision_of(interface.precision).nudge)
    if is_float and any(_has_floats(batch.call.tensors) for batch in kept):
        for index, batch in enumerate(kept):
            inputs = {name: nudger.slightly(tensor) for name, tensor in batch.call.tensors.items()}
            yield Batch(Call(batch.call.signature, inputs, batch.call.reset or index == 0), "nudge")

    if not interface.state:
        for signature in interface.signatures:
            yield from _pair(
                [batch.call for batch in kept if batch.call.signature == signature.name], signature
            )
    elif kept[0].labelled:
        for index in range(_REPLAYED):
            yield Batch(dataclasses.replace(kept[index % len(kept)].call, reset=index == 0), "replay")

    for signature in interface.signatures if probes and is_float else ():
        if signature.name in firsts and signature.name not in interface.aliases:
            yield from _probes(Prober(signature, firsts[signature.name], interface), nudger)


def _probes(prober: Prober, nudger: _Nudger) -> Iterator[Batch]:
    """Each probe's calls, and then the same calls nudged."""
    marks = prober.landmarks
    for probe in prober.probes():
        runs = {"probe": probe.calls}
        if _has_floats(probe.calls[0]):
            runs["nudge"] = [
                {name: nudger.firmly(tensor, marks.of(name).exact) for name, tensor in inputs.items()}
                for inputs in probe.calls
            ]
        for origin, calls in runs.items():
            for index, inputs in enumerate(calls):
                call = Call(marks.signature, inputs, reset=index == 0)
                yield Batch(call, origin, about=probe.about, optional=probe.optional)


def _pair(calls: Sequence[Call], signature: Signature) -> Iterator[Batch]:
    if not calls or {tensor.shape and tensor.shape[:1] for tensor in signature.inputs} != {(None,)}:
        return
    first = calls[0].tensors
    shapes = [tensor.shape for tensor in first.values()]
    alike = (
        call.tensors for call in calls[1:] if [tensor.shape for tensor in call.tensors.values()] == shapes
    )
    if second := next(alike, None):
        joined = {name: np.concatenate([first[name], second[name]]) for name in first}
        yield Batch(Call(signature.name, joined, reset=True), "pair")


def _has_floats(inputs: Arrays) -> bool:
    return any(tensor.dtype.kind in "fc" for tensor in inputs.values())


class _Nudger:
    """Moves floats only away from zero, so that an index which is held in one still truncates to itself."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._generator = np.random.default_rng(0)

    def slightly(self, tensor: NDArray[Any]) -> NDArray[Any]:
        return self._moved(tensor, self._share) if tensor.dtype.kind in "fc" else tensor

    def firmly(self, tensor: NDArray[Any], exact: Sequence[float]) -> NDArray[Any]:
        """A faint value moves by more than its own rounding error, which adding a bias would swallow."""
        if tensor.dtype.kind not in "fc":
            return tensor
        shares = self._share / np.clip(np.abs(tensor), min(self._share / _MOST_MOVED, 1), 1)
        return self._moved(tensor, np.where(np.isin(tensor, np.asarray(exact, tensor.dtype)), 0, shares))

    def _moved(self, tensor: NDArray[Any], share: Any) -> NDArray[Any]:
        return np.asarray(tensor * (1 + share * self._generator.random(tensor.shape)), tensor.dtype)
