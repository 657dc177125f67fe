"""A target as `build compare` sees it, for both its table and its page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from modelbuild import TargetResult, size_text
from modelbuild_formats import CallsHeader

HEADER = ("target", "size", "error", "accuracy", "vs source", "samples", "latency", "check")
#: The columns that hold figures.
FIGURES = range(1, 7)


@dataclass(frozen=True)
class Row:
    """The fields of `build compare --json`. What was not measured is None."""

    label: str
    status: str
    check: str | None
    size: int | None
    error: float | None
    metric: str | None
    accuracy: float | None
    reference_accuracy: float | None
    #: How many the error and the accuracy come from.
    samples: int | None
    latency_seconds: float | None
    #: Why it failed, or why it is unchecked.
    note: str | None
    repairs: Sequence[Mapping[str, Any]]
    layers: Sequence[Mapping[str, Any]]

    @classmethod
    def of(cls, target: TargetResult) -> Row:
        check = target.report.get("check", {})
        timing = CallsHeader.read(target.extra) if target.extra else CallsHeader()
        return cls(
            label=target.label,
            status=target.status,
            check=check.get("status"),
            size=target.report.get("size"),
            error=check.get("error"),
            metric=check.get("metric"),
            accuracy=check.get("accuracy"),
            reference_accuracy=check.get("reference_accuracy"),
            samples=sum(check.get("samples", {}).values()) or None,
            latency_seconds=timing.seconds,
            note=(target.summary.get("error") or {}).get("message") or check.get("reason"),
            repairs=target.report.get("repairs", []),
            layers=target.report.get("layers", []),
        )

    @property
    def verdict(self) -> str:
        if self.status in ("failed", "skipped") and self.check != "failed":
            return "not built"
        return self.check or "off"

    @property
    def accuracy_style(self) -> str:
        return ".2%" if self.metric == "accuracy" else ".4g"

    def cells(self) -> list[str]:
        """The text under each entry of `HEADER`."""
        accuracy = change = ""
        if self.accuracy is not None and self.reference_accuracy is not None:
            style = self.accuracy_style
            accuracy = format(self.accuracy, style)
            change = format(self.accuracy - self.reference_accuracy, "+" + style)
        return [
            self.label,
            "" if self.size is None else size_text(self.size),
            "" if self.error is None else f"{self.error:.2g}",
            accuracy,
            change,
            f"{self.samples:,}" if self.samples else "",
            "" if self.latency_seconds is None else duration_text(self.latency_seconds),
            self.verdict,
        ]


def duration_text(seconds: float) -> str:
    for unit, name in ((1e-6, "us"), (1e-3, "ms")):
        if seconds < 999.5 * unit:
            return f"{seconds / unit:.3g} {name}"
    return f"{seconds:,.2f} s"
