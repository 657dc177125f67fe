"""An earlier build's figures, and how far this build may fall behind them."""

from __future__ import annotations

import math
from argparse import ArgumentTypeError
from collections.abc import Iterator
from dataclasses import dataclass

from modelbuild import BuildError, parse_size, size_text
from modelbuild_check.commands.rows import Row

#: So that a drop of exactly the limit passes.
_SLACK = 1e-12

HEADER = ("size vs baseline", "accuracy vs baseline")


@dataclass(frozen=True)
class Earlier:
    """A target in the baseline."""

    size: float | None
    error: float | None
    metric: str | None
    accuracy: float | None


@dataclass(frozen=True)
class Growth:
    """How much larger a target may become: a share of its size, or bytes."""

    share: float = 0.0
    bytes: int = 0

    @classmethod
    def from_text(cls, text: str) -> Growth:
        try:
            is_share = text.endswith("%") or (text.replace(".", "", 1).isdigit() and "." in text)
            return cls(share=fraction(text)) if is_share else cls(bytes=parse_size(text))
        except (ValueError, BuildError, ArgumentTypeError):
            raise ArgumentTypeError(
                f"`{text}` is neither a share such as 5% nor a size such as 10KiB"
            ) from None


@dataclass(frozen=True)
class Change:
    """One target beside its baseline."""

    row: Row
    earlier: Earlier | None

    @property
    def growth(self) -> float | None:
        before = self.earlier and self.earlier.size
        return self.row.size - before if before and self.row.size is not None else None

    @property
    def drop(self) -> float | None:
        if self.earlier is None or self.earlier.metric != self.row.metric:
            return None
        before, now = self.earlier.accuracy, self.row.accuracy
        return None if before is None or now is None else before - now

    def cells(self) -> list[str]:
        """The text under each entry of `HEADER`."""
        if self.earlier is None:
            return ["new", ""]
        size = ""
        if self.growth is not None and self.earlier.size:
            size = f"{self.growth / self.earlier.size:+.1%} (was {size_text(int(self.earlier.size))})"
        if self.drop is None:
            return [size, ""]
        style = self.row.accuracy_style
        return [size, f"{0 - self.drop:+{style}} (was {self.earlier.accuracy:{style}})"]


@dataclass(frozen=True)
class Limits:
    """The flags of `compare` that bound a change."""

    growth: Growth | None
    drop: float | None

    def regressions(self, change: Change) -> Iterator[str]:
        size, accuracy = change.cells()
        if self.growth and change.growth is not None and change.earlier and change.earlier.size:
            allowed = self.growth.bytes + self.growth.share * change.earlier.size
            if change.growth > allowed:
                yield f"size grew by {change.growth:,.0f} bytes, {size}, over --max-size-growth"
        if self.drop is not None and change.drop is not None and change.drop > self.drop + _SLACK:
            yield f"{change.row.metric} changed by {accuracy}, over --max-accuracy-drop"

    def unapplied(self, change: Change) -> Iterator[str]:
        if self.growth and change.growth is None:
            yield "--max-size-growth"
        if self.drop is not None and change.drop is None:
            yield "--max-accuracy-drop"


def fraction(text: str) -> float:
    """`0.01` or `1%`."""
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ArgumentTypeError(f"`{text}` is not a number from 0 up, such as 0.01 or 1%")
    return value
