"""What stages say about a target, besides the files that they write."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

#: The field of the report, and of a stage's records, that holds the verdict.
VERDICT_FIELD = "check"


@dataclass(frozen=True)
class Verdict:
    """Whether an artifact is right. `failed` fails its target, and under `--strict` so does `unchecked`."""

    status: Literal["passed", "failed", "unchecked", "off"]
    #: One line for the build's output, such as `error 2e-07 on 16 samples`.
    summary: str | None = None
    #: Why the artifact is unchecked.
    reason: str | None = None
    #: The checker's own JSON data. The core copies it into the report without reading it.
    figures: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """The report's field `check`, in which the figures stand beside the other fields."""
        own = {"status": self.status, "summary": self.summary, "reason": self.reason}
        own = {name: value for name, value in own.items() if value is not None}
        return {**own, **self.figures, **own}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Verdict:
        texts = {name: data[name] for name in ("summary", "reason") if isinstance(data.get(name), str)}
        figures = {name: value for name, value in data.items() if name not in ("status", *texts)}
        return cls(data["status"], figures=figures, **texts)


@dataclass(frozen=True)
class RepairNote:
    """A repair that fired."""

    name: str
    message: str


@dataclass(frozen=True)
class Notes:
    """All that one stage told its `Context`. `Result.notes` is this as JSON data."""

    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    repairs: list[RepairNote] = field(default_factory=list)
    #: Top-level fields of the report.
    records: dict[str, Any] = field(default_factory=dict)
    #: What the stage used without declaring it, such as `file /data/x.npy`, each with its fingerprint.
    reads: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "repairs": [vars(repair) for repair in self.repairs]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Notes:
        """Raises `ValueError` for data of another shape, which a shared cache may send."""
        try:
            warnings, remarks, repairs = (data.get(name, []) for name in ("warnings", "remarks", "repairs"))
            records, reads = data.get("records", {}), data.get("reads", {})
            texts = warnings + remarks + [repair[part] for repair in repairs for part in ("name", "message")]
            if isinstance(verdict := records.get(VERDICT_FIELD), dict):
                texts.append(verdict.get("status", ""))
            if all(isinstance(text, str) for text in (*texts, *reads.values())):
                fired = [RepairNote(repair["name"], repair["message"]) for repair in repairs]
                return cls(warnings, remarks, fired, records, reads)
        except (LookupError, TypeError, AttributeError):
            pass
        raise ValueError("these are not a stage's notes")
