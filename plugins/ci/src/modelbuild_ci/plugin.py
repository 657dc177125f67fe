"""The flags `--junit` and `--markdown`."""

from __future__ import annotations

import functools
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from modelbuild import BuildResult, Settings, hookimpl, output_file
from modelbuild_ci import junit, summary

modelbuild_api = 1


@hookimpl
def modelbuild_add_arguments(parser: ArgumentParser) -> None:
    add = functools.partial(parser.add_argument_group("for CI").add_argument, metavar="FILE")
    add("--junit", dest="junit_file", type=output_file(junit.MARKER), help="write the outcome as JUnit XML")
    add("--markdown", dest="markdown_file", type=output_file(summary.MARKER), help="write it as Markdown")


@hookimpl
def modelbuild_reporters(settings: Settings) -> list[Callable[[BuildResult], None]]:
    formats = {"junit_file": junit.junit, "markdown_file": summary.markdown}
    return [
        functools.partial(_write, path, render)
        for flag, render in formats.items()
        if (path := settings.flags.get(flag))
    ]


def _write(path: Path, render: Callable[[BuildResult], str], result: BuildResult) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(result), encoding="utf-8")
