"""Reading the reports of an earlier `build-out/` or bundle."""

from __future__ import annotations

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from modelbuild import UsageError, size_text
from modelbuild_check.commands.baseline import Earlier

_REPORT, _REPORT_VERSION = ".report.json", 1
_LARGEST_REPORT = 16 * 2**20
_HINT = "give an earlier `build-out/`, or the zip of a `bundle`"


def read_baseline(path: Path) -> dict[str, Earlier]:
    """The targets of a folder or a zip, by label."""
    found = {}
    place = str(path)
    try:
        for name, file in _reports(path):
            place = f"{path}: {name}"
            report = _parsed(file)
            found[report["label"]] = _earlier(report)
    # zipfile raises RuntimeError for an encrypted member, and json RecursionError for deep nesting.
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(
            f"--baseline: cannot read {place}: {cause}", hint=_HINT, code="bad_baseline"
        ) from error
    if not found:
        raise UsageError(f"--baseline: {path} holds no *{_REPORT}", hint=_HINT, code="bad_baseline")
    return found


def _reports(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if path.is_dir():
        for report in sorted(filter(_is_report, (file.relative_to(path) for file in path.rglob("*")))):
            with (path / report).open("rb") as file:
                yield str(report), file
        return
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if _is_report(Path(name)):
                with archive.open(name) as member:
                    yield name, member


def _is_report(path: Path) -> bool:
    # Hidden files are the logs of targets that failed, and what macOS adds to an archive.
    return path.name.endswith(_REPORT) and not any(part.startswith(".") for part in path.parts)


def _parsed(file: IO[bytes]) -> dict[str, Any]:
    content = file.read(_LARGEST_REPORT + 1)
    if len(content) > _LARGEST_REPORT:
        raise ValueError(f"it is over {size_text(_LARGEST_REPORT)}")
    report = json.loads(content)
    if not (isinstance(report, dict) and isinstance(report.get("label"), str)):
        raise ValueError("it is not a target's report")
    if report.get("version") != _REPORT_VERSION:
        raise ValueError(
            f"it has version {report.get('version')}, and this modelbuild reads {_REPORT_VERSION}"
        )
    return report


def _earlier(report: dict[str, Any]) -> Earlier:
    check = report["check"] if isinstance(report.get("check"), dict) else {}
    size, error, accuracy = (
        figure if isinstance(figure, int | float) and math.isfinite(figure) else None
        for figure in (report.get("size"), check.get("error"), check.get("accuracy"))
    )
    return Earlier(size, error, check.get("metric"), accuracy)
