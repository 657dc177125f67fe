from __future__ import annotations

from argparse import Namespace

from modelbuild.base.terminal import print_json, say
from modelbuild.cli.command import CoreCommand
from modelbuild.run.session import BuildSession
from modelbuild.workers.servers import shut_down


class Shutdown(CoreCommand):
    """Stop the warm workers of this cache folder."""

    name = "shutdown"
    example = "build shutdown"

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        stopped = shut_down(session.engine.cache_dir)
        say(f"stopped {stopped} worker server{'s' * (stopped != 1)}")
        if arguments.json:
            print_json({"ok": True, "stopped": stopped})
        return 0
