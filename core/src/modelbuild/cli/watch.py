"""`--watch`: build, wait until something that the build looked at changes, and build again."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from typing import NoReturn

from modelbuild import summary
from modelbuild.api.errors import BuildError
from modelbuild.base import record, terminal
from modelbuild.base.stamps import stamp, unchanged
from modelbuild.workers.processes import die_with_parent

_POLL_SECONDS = 0.15


def watch(arguments: list[str]) -> NoReturn:
    """Each build is a process of its own, so edited plugins load afresh and no mistake ends the loop."""
    while True:
        _build(arguments)
        seen = record.load(arguments)
        if seen is None:
            raise BuildError(
                "--watch cannot tell what the build read", hint="it needs a cache that it can write"
            )
        terminal.say(terminal.paint("watching for changes; Ctrl-C stops", "dim"))
        files = {path: each for stamps, _ in seen.targets.values() for path, each in stamps.items()}
        while seen.setting_holds() and seen.packages_hold() and unchanged(files):
            time.sleep(_POLL_SECONDS)
        _wait_for_quiet([*seen.stamps, *seen.build_files, *files])


def _build(arguments: list[str]) -> None:
    # Without -P, a user's `inspect.py` in this folder would stand in for the standard library's.
    command = [sys.executable, "-P", "-m", "modelbuild", *arguments]
    with subprocess.Popen(command, preexec_fn=die_with_parent) as build:
        try:
            build.wait()
        except KeyboardInterrupt:
            if build.poll() is None:
                os.kill(build.pid, signal.SIGINT)
            # The build has then said so itself.
            if build.wait() == summary.INTERRUPTED:
                raise SystemExit(summary.INTERRUPTED) from None
            raise


def _wait_for_quiet(paths: list[str]) -> None:
    """Saving a model takes many writes."""
    while True:
        stamps = {path: stamp(path) for path in paths}
        time.sleep(_POLL_SECONDS)
        if unchanged(stamps):
            return
