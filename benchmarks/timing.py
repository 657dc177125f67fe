"""Timing a call beside its peer, in turns, so that both see the same machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

Call = Callable[[], object]


class Time(NamedTuple):
    """Milliseconds."""

    wall: float
    cpu: float


def timed(call: Call, least_seconds: float = 0) -> Time:
    """The mean of as many calls as fill that time, and of at least one."""
    wall, cpu, count = time.perf_counter(), time.process_time(), 0
    while not count or time.perf_counter() < wall + least_seconds:
        call()
        count += 1
    return Time((time.perf_counter() - wall) / count * 1e3, (time.process_time() - cpu) / count * 1e3)


def median(times: list[Time]) -> Time:
    return Time(*map(statistics.median, zip(*times, strict=True)))


def in_turns(*turns: Callable[[], Time], seconds: float = 3) -> list[Time]:
    """The median of each one's turns."""
    rounds, finish = [], time.perf_counter() + seconds
    while len(rounds) < 5 or time.perf_counter() < finish:
        rounds.append([turn() for turn in turns])
    return [median(list(times)) for times in zip(*rounds, strict=True)]


def turn_of(call: Call) -> Time:
    call()  # Its weights return to the processor's cache.
    return timed(call, 0.01)


def cells(peer: Time, ours: Time) -> str:
    """For a Markdown row: both wall times, their ratio, and that of the CPU times."""
    figures = (f"{each.wall:,.0f} ms" if each.wall >= 100 else f"{each.wall:.3g} ms" for each in (peer, ours))
    return f"{' | '.join(figures)} | {ours.wall / peer.wall:.2f} | {ours.cpu / peer.cpu:.2f}"
