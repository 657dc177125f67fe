"""The end of a build: the closing summary, the errors, and the `--json` object."""

from __future__ import annotations

from modelbuild.api.sizes import size_text
from modelbuild.base.terminal import paint, print_json, say, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    #: A target's object in `--json`, plus its `stages`, each a name, a key, a status and seconds.
    Entry = dict[str, Any]

#: The exit code after Ctrl-C or SIGTERM.
INTERRUPTED = 130

_LISTED_TARGETS = 30
_MESSAGE_LINES = 7
_LINE_LENGTH = 600
_STYLES = {"built": "green", "cached": "dim", "failed": "red", "skipped": "yellow"}


def show(entries: list[Entry], warnings: list[str], *, as_json: bool) -> None:
    for message in warnings:
        warn(message)
    show_outcomes(entries)
    if as_json:
        print_json(to_json(entries, warnings))


def show_outcomes(entries: list[Entry], *, only_news: bool = False) -> None:
    only_news = only_news or len(entries) > _LISTED_TARGETS
    listed = [entry for entry in entries if not only_news or entry["status"] in ("built", "failed")]
    if lines := [line for entry in listed for line in _lines(entry)]:
        say("\n".join(lines))
    for message, labels in _grouped([(e["label"], text) for e in entries for text in e["warnings"]]):
        warn(f"{labels}: {message}")
    for error, labels in _grouped([(e["label"], e["error"]) for e in entries if e["error"]]):
        show_error(error, f"{labels}: ")
    if len(entries) > 1:
        statuses = [entry["status"] for entry in entries]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in _STYLES if status in statuses)
        say(paint(f"{len(entries)} targets: {counts}", "bold"))


def show_error(error: dict[str, Any], subject: str = "") -> None:
    lines = [line for line in error["message"].splitlines() if line.strip()] or [""]
    shown = [line[:_LINE_LENGTH] + "..." * (len(line) > _LINE_LENGTH) for line in lines[:_MESSAGE_LINES]]
    if len(lines) > _MESSAGE_LINES:
        shown[-1] = f"... and {len(lines) - _MESSAGE_LINES + 1} more lines"
    text = f"{paint('error:', 'red')} " + paint(subject + "\n  ".join(shown))
    for title, field in (("-->", "location"), ("hint:", "hint"), ("log:", "log")):
        if error[field]:
            text += f"\n  {paint(title, 'blue')} " + paint(error[field].replace("\n", "\n    "))
    say(text)


def to_json(entries: list[Entry], warnings: list[str], error: dict[str, Any] | None = None) -> dict[str, Any]:
    stages: dict[str, dict[str, Any]] = {}
    for entry in entries:
        for name, key, status, seconds in entry["stages"]:
            stage = stages.setdefault(
                key, {"name": name, "targets": [], "status": status, "seconds": seconds}
            )
            if entry["label"] not in stage["targets"][-1:]:
                stage["targets"].append(entry["label"])
    return {
        "version": 1,
        "ok": not error and all(entry["status"] in ("built", "cached") for entry in entries),
        "targets": [public(entry) for entry in entries],
        "stages": list(stages.values()),
        "warnings": warnings,
        "error": error or next((entry["error"] for entry in entries if entry["error"]), None),
    }


def public(entry: Entry) -> dict[str, Any]:
    return {field: value for field, value in entry.items() if field != "stages"}


def as_cached(entry: Entry) -> Entry:
    """How the same target reads in a build that has nothing to do."""
    stages = [(name, key, "cached", 0.0) for name, key, *_ in entry["stages"]]
    return {**entry, "status": "cached", "stages": stages}


def _lines(entry: Entry) -> list[str]:
    head = f"{paint(entry['status'].ljust(7), _STYLES[entry['status']])} {paint(entry['label'], 'bold')}"
    if not entry["outputs"]:
        return [head]
    check = entry["check"]
    verdict = "check " * (check["status"] != "unchecked") + check["status"]
    details = [
        f"{entry['outputs'][0]} ({size_text(entry['size'])})",
        *entry["outputs"][1:],
        f"{verdict}: {check['summary']}" if check.get("summary") else verdict,
        *(f"repaired {repair['name']}: {repair['message']}" for repair in entry["repairs"]),
        *(line for remark in entry["remarks"] for line in remark.splitlines()),
    ]
    return [head, *(f"        {paint(detail)}" for detail in details)]


def _grouped(items: list[tuple[str, Any]]) -> list[tuple[Any, str]]:
    """Each distinct message of a BUILD.yaml once, with the targets that have it."""
    groups: dict[tuple[str, str], tuple[Any, list[str]]] = {}
    for label, item in items:
        file = "" if isinstance(item, str) else (item["location"] or "").partition(":")[0]
        text = item if isinstance(item, str) else item["message"]
        groups.setdefault((file, text), (item, []))[1].append(label)
    return [
        (item, ", ".join(labels[:3]) + (f" and {len(labels) - 3} more" if labels[3:] else ""))
        for item, labels in groups.values()
    ]
