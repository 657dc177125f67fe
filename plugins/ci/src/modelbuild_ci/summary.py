"""`--markdown`: a table of the targets, then their errors and warnings."""

from __future__ import annotations

from collections import Counter

from modelbuild import BuildResult, size_text
from modelbuild_ci.markup import markdown_table, markdown_text
from modelbuild_ci.outcome import error_text, verdict_text

MARKER = "<!-- modelbuild summary, version 1 -->"
# GitHub refuses a comment of over 65,536 characters.
_MOST_ROWS = 100
_MOST_PROBLEMS = 20
_MOST_CHARACTERS = 1500
_STATUSES = ("failed", "skipped", "built", "cached")


def markdown(result: BuildResult) -> str:
    counts = Counter(target.status for target in result.targets)
    tally = ", ".join(f"{counts[status]} {status}" for status in _STATUSES if counts[status])
    targets = sorted(result.targets, key=lambda target: _STATUSES.index(target.status))
    rows = [
        (each.label, each.status, "" if each.size is None else size_text(each.size), verdict_text(each))
        for each in targets[:_MOST_ROWS]
    ]
    blocks = [
        f"{MARKER}\n### Build {'passed' if result.ok else 'failed'}: {tally or 'no target matches'}",
        markdown_table(("Target", "Status", "Size", "Check"), rows).rstrip(),
        *_more(len(targets) - _MOST_ROWS, "targets"),
    ]
    errors = [(each.label, error_text(each.error)) for each in targets if each.error]
    warnings = [(each.label, text) for each in targets for text in each.warnings]
    for title, problems in (("Errors", errors), ("Warnings", warnings)):
        items = [
            f"- **{markdown_text(label)}**: {markdown_text(text[:_MOST_CHARACTERS])}"
            for label, text in problems[:_MOST_PROBLEMS]
        ]
        if items:
            blocks += [f"#### {title}", "\n".join(items), *_more(len(problems) - len(items), title.lower())]
    return "\n\n".join(blocks) + "\n"


def _more(count: int, things: str) -> list[str]:
    return [f"And {count} more {things}."] if count > 0 else []
