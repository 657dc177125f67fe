"""Outputs in the order of some score, such as a detector's boxes. Rounding makes near ties trade places."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_check.samples.folder import Arrays

#: An item is the same if no value differs by more than this share of its column's largest.
#: Whole numbers, such as classes, must be equal.
_SAME = 1e-2
# Near ties are neighbours, and few. A wrong sort moves items far, or moves many.
_FARTHEST = 4
_MOST_MOVED = 0.15


def in_source_order(expected: Arrays, actual: Arrays, ordered: Collection[str]) -> Arrays:
    """`actual`, with the items put back that have only traded places with a neighbour.

    Outputs that list the same items, like boxes and their scores, must all show the same trade.
    """
    lists = defaultdict(list)
    for name in ordered:
        pair = [side[name] for side in (expected, actual) if name in side and side[name].dtype.kind in "fiub"]
        if len(pair) == 2 and (shape := pair[0].shape) == pair[1].shape and math.prod(shape) > 1:
            # The items are on the first axis, or on the second if a shorter batch comes first.
            lists[shape[: 1 + int(np.argmax(shape[:2]))]].append(name)
    arranged = dict(actual)
    for leading, names in lists.items():
        source, artifact = (_items([side[name] for name in names], leading) for side in (expected, actual))
        places = np.stack([_places(*pair) for pair in zip(source, artifact, strict=True)])
        for name in names:
            items = actual[name].reshape(*places.shape, -1)
            arranged[name] = np.take_along_axis(items, places[..., None], 1).reshape(actual[name].shape)
    return arranged


def _items(tensors: Sequence[NDArray[Any]], leading: tuple[int, ...]) -> NDArray[np.float64]:
    """[batch, items, the values of an item]."""
    parts = [tensor.reshape(math.prod(leading[:-1]), leading[-1], -1) for tensor in tensors]
    return np.nan_to_num(np.concatenate(parts, -1, dtype=np.float64))


def _places(source: NDArray[np.float64], artifact: NDArray[np.float64]) -> NDArray[np.intp]:
    """Where the artifact has each of the source's items. Unless all are found, they stay where they are."""
    scale = np.where((source == np.rint(source)).all(axis=0), 1, np.abs(source).max(axis=0))
    unmoved = np.arange(len(source))
    moved = np.flatnonzero((np.abs(source - artifact) / scale).max(axis=1) > _SAME)
    if len(moved) > max(2, _MOST_MOVED * len(source)) or len(source) < 2 * _FARTHEST:
        return unmoved
    places, free = unmoved.copy(), set(moved.tolist())
    for item in moved:
        near = [place for place in range(item - _FARTHEST, item + _FARTHEST + 1) if place in free]
        distances = (np.abs(source[item] - artifact[near]) / scale).max(axis=1)
        if not near or distances.min() > _SAME:
            return unmoved
        places[item] = near[distances.argmin()]
        free.remove(places[item])
    return places
