"""The versions of tools: Python, installed distributions, and programs."""

from __future__ import annotations

import os
import sys

from modelbuild.api.stages import Program
from modelbuild.plugins.distributions import ABSENT, Distributions
from modelbuild.tracker import Tracker

_PROGRAM = "program "


def tool_name(tool: str | Program) -> str:
    """A plain name is a distribution or, if there is none, a program."""
    return _PROGRAM + tool.name if isinstance(tool, Program) else tool


class Tools:
    def __init__(self, tracker: Tracker, distributions: Distributions) -> None:
        self._tracker = tracker
        self._distributions = distributions
        self._versions = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}

    def version(self, name: str) -> str:
        if name not in self._versions:
            version = self._distributions.version(name)
            self._versions[name] = (
                self._program(name.removeprefix(_PROGRAM)) if version == ABSENT else version
            )
        return self._versions[name]

    def _program(self, name: str) -> str:
        """A program's content stands for its version. The places where it is not are watched too."""
        for folder in os.get_exec_path({"PATH": self._tracker.variable("PATH") or os.defpath}):
            path = os.path.abspath(os.path.join(folder, name))
            if (digest := self._tracker.digest(path)) and os.access(path, os.X_OK):
                return f"sha256:{digest[:16]}"
        return ABSENT
