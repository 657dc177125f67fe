"""The other end of `shortcut.handoff`: a forked process that stands in for the command."""

from __future__ import annotations

import gc
import marshal
import os
import sys
from collections.abc import Sequence

from modelbuild.base.record import CommandRecord
from modelbuild.cli.main import run
from modelbuild.plugins.code import InstalledCode
from modelbuild.plugins.registry import Registry
from modelbuild.tracker import Tracker

# Plugins import more as they are asked what they offer. The server does that once, for all rebuilds.
_tracker = Tracker()
Registry(_tracker, InstalledCode(_tracker)).load_installed()


def main(descriptors: Sequence[int]) -> int:
    gc.disable()  # As in the command itself, until the record is loaded.
    details, stdout, stderr = descriptors
    with open(details, "rb") as file:
        (folder, variables, umask, sys.path[:]), arguments, fields, stale = marshal.loads(file.read())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    os.umask(umask)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    return run(arguments, (CommandRecord(fields), stale))
