"""What both formats say of a target."""

from __future__ import annotations

from modelbuild import BuildError, TargetResult


def verdict_text(target: TargetResult) -> str:
    """Empty for a target that has no check to speak of."""
    verdict = target.verdict
    if not target.report.get("backend") or not (target.outputs or verdict.status == "failed"):
        return ""
    detail = verdict.summary or verdict.reason
    return f"{verdict.status}: {detail}" if detail else verdict.status


def error_text(error: BuildError) -> str:
    parts = (("", error.message), ("at ", error.location), ("hint: ", error.hint), ("log: ", error.log))
    return "\n".join(title + text for title, text in parts if text)
