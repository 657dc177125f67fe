from __future__ import annotations

from argparse import Namespace

from modelbuild.api.errors import BuildError
from modelbuild.base.stamps import OUTPUT_FOLDER
from modelbuild.base.terminal import print_json, say
from modelbuild.cli.command import CoreCommand
from modelbuild.run.publisher import locked
from modelbuild.run.session import BuildSession
from modelbuild.store.scratch import remove


class Clean(CoreCommand):
    """Remove build-out/. The cache stays, so the next build only copies."""

    name = "clean"
    example = "build clean"

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        folder = session.engine.root / OUTPUT_FOLDER
        existed = folder.exists()
        if existed:
            with locked(folder):
                remove(folder)
        if folder.exists():
            message = f"could not remove all of {OUTPUT_FOLDER}/"
            raise BuildError(message, hint="check the owner and permissions of what is left", code="io_error")
        say(f"removed {OUTPUT_FOLDER}/" if existed else "nothing to remove")
        if arguments.json:
            print_json({"ok": True, "removed": existed})
        return 0
