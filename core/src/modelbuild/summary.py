"""The end of a build: the closing summary, the errors, and the `--json` object."""

from __future__ import annotations

import marshal

from modelbuild.base.terminal import paint, print_json, say, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from modelbuild.api.errors import BuildError
    from modelbuild.base.record import PackedSummary

    T = TypeVar("T")

#: The exit code after Ctrl-C or SIGTERM.
INTERRUPTED = 130

_LISTED_TARGETS = 30
_MESSAGE_LINES = 7
_LINE_LENGTH = 600
_STYLES = {"built": "green", "cached": "dim", "failed": "red", "skipped": "yellow"}


class TargetSummary:
    """How one target ended. It is no dataclass, because the short path cannot afford that import."""

    def __init__(
        self,
        label: str,
        status: str,
        details: list[str],
        warnings: list[str],
        data: dict[str, Any],
        stages: list[tuple[str, str, str, float]],
        error: BuildError | None = None,
    ) -> None:
        self.label, self.status, self.warnings, self.error = label, status, warnings, error
        #: The lines below its label.
        self.details = details
        #: The rest of its object in `--json`, which nothing here reads.
        self.data = data
        #: Each one's name, key, status and seconds.
        self.stages = stages

    def pack(self) -> PackedSummary:
        """How the same target reads in a build that has nothing to do."""
        stages = [(name, key, "cached", 0.0) for name, key, *_ in self.stages]
        return self.warnings, marshal.dumps((self.details, self.data, stages))

    def to_json(self) -> dict[str, Any]:
        error = self.error and self.error.to_json()
        return {"label": self.label, "status": self.status, **self.data, "error": error}


def unpack(label: str, packed: PackedSummary, *, whole: bool) -> TargetSummary:
    details, data, stages = marshal.loads(packed[1]) if whole else ([], {}, [])
    return TargetSummary(label, "cached", details, packed[0], data, stages)


def shows_all(count: int, *, as_json: bool) -> bool:
    """Whether more than the warnings is shown of targets that had nothing to do."""
    return as_json or count <= _LISTED_TARGETS


def show(targets: list[TargetSummary], warnings: list[str], *, as_json: bool) -> None:
    for message in warnings:
        warn(message)
    show_targets(targets)
    if as_json:
        print_json(to_json(targets, warnings))


def show_targets(targets: list[TargetSummary], *, only_changes: bool = False) -> None:
    only_changes = only_changes or len(targets) > _LISTED_TARGETS
    listed = [target for target in targets if not only_changes or target.status in ("built", "failed")]
    if lines := [line for target in listed for line in _lines(target)]:
        say("\n".join(lines))
    show_problems(targets)
    if len(targets) > 1:
        statuses = [target.status for target in targets]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in _STYLES if status in statuses)
        say(paint(f"{len(targets)} targets: {counts}", "bold"))


def show_problems(targets: list[TargetSummary]) -> None:
    """Each distinct warning once, and each distinct error of a BUILD.yaml."""
    for message, labels in _grouped([(text, text, t.label) for t in targets for text in t.warnings]):
        warn(f"{labels}: {message}")
    errors = [(t.error, t.label) for t in targets if t.error]
    keyed = [(f"{(e.location or '').partition(':')[0]} {e.message}", e, label) for e, label in errors]
    for error, labels in _grouped(keyed):
        show_error(error, f"{labels}: ")


def show_error(error: BuildError, subject: str = "") -> None:
    lines = [line for line in error.message.splitlines() if line.strip()] or [""]
    shown = [line[:_LINE_LENGTH] + "..." * (len(line) > _LINE_LENGTH) for line in lines[:_MESSAGE_LINES]]
    if len(lines) > _MESSAGE_LINES:
        shown[-1] = f"... and {len(lines) - _MESSAGE_LINES + 1} more lines"
    text = f"{paint('error:', 'red')} " + paint(subject + "\n  ".join(shown))
    for title, value in (("-->", error.location), ("hint:", error.hint), ("log:", error.log)):
        if value:
            text += f"\n  {paint(title, 'blue')} " + paint(value.replace("\n", "\n    "))
    say(text)


def to_json(
    targets: list[TargetSummary], warnings: list[str], error: BuildError | None = None
) -> dict[str, Any]:
    stages: dict[str, dict[str, Any]] = {}
    for target in targets:
        for name, key, status, seconds in target.stages:
            stage = stages.setdefault(
                key, {"name": name, "targets": [], "status": status, "seconds": seconds}
            )
            if target.label not in stage["targets"][-1:]:
                stage["targets"].append(target.label)
    first_error = error or next((target.error for target in targets if target.error), None)
    return {
        "version": 1,
        "ok": not error and all(target.status in ("built", "cached") for target in targets),
        "targets": [target.to_json() for target in targets],
        "stages": list(stages.values()),
        "warnings": warnings,
        "error": first_error and first_error.to_json(),
    }


def _lines(target: TargetSummary) -> list[str]:
    head = f"{paint(target.status.ljust(7), _STYLES[target.status])} {paint(target.label, 'bold')}"
    return [head, *(f"        {paint(detail)}" for detail in target.details)]


def _grouped(items: list[tuple[str, T, str]]) -> list[tuple[T, str]]:
    """Of the items that share a key, the first, with the labels of all."""
    groups: dict[str, tuple[T, list[str]]] = {}
    for key, item, label in items:
        groups.setdefault(key, (item, []))[1].append(label)
    return [
        (item, ", ".join(labels[:3]) + (f" and {len(labels) - 3} more" if labels[3:] else ""))
        for item, labels in groups.values()
    ]
