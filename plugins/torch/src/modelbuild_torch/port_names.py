"""Names for the tensors in nested arguments and results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

#: The way to one tensor: keys of dicts, and positions in lists.
Place = tuple[str | int, ...]


def input_names(places: Iterable[Place]) -> list[str]:
    """Each place starts with an argument's name: `image`, or `state_0` within a tuple."""
    return _distinct("_".join(map(str, place)) for place in places)


def output_names(places: Sequence[Place]) -> list[str]:
    """A dict's keys, such as `logits` or `hidden_states_0`; else `output_0`, `output_1`."""
    names = []
    for index, place in enumerate(places):
        first_key = next((depth for depth, step in enumerate(place) if isinstance(step, str)), None)
        names.append(f"output_{index}" if first_key is None else "_".join(map(str, place[first_key:])))
    return _distinct(names)


def _distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in taken:
            candidate = f"{name}_{(number := number + 1)}"
        taken[candidate] = None
    return list(taken)
