from __future__ import annotations

from argparse import Namespace

from modelbuild.base.stamps import OUTPUT_FOLDER
from modelbuild.base.terminal import paint, print_json, say
from modelbuild.cli.command import CoreCommand
from modelbuild.run.output_folder import OutputFolder
from modelbuild.run.session import BuildSession

_NAMED_FILES = 3


class Clean(CoreCommand):
    """Remove what builds wrote in build-out/. The cache stays, so the next build only copies."""

    name = "clean"
    example = "build clean"

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        path = session.engine.root / OUTPUT_FOLDER
        existed = path.exists()
        if existed:
            folder = OutputFolder(path, session.engine.tracker, session.warn)
            with folder.opened():
                folder.clean()
        kept = sorted(str(file.relative_to(path.parent)) for file in path.rglob("*") if not file.is_dir())
        if kept:
            more = f" and {len(kept) - _NAMED_FILES} more" * (len(kept) > _NAMED_FILES)
            named = ", ".join(kept[:_NAMED_FILES]) + more
            say(paint(f"removed the outputs, and kept what is not as a build wrote it: {named}"))
        else:
            say(
                f"removed {'the outputs in ' * path.exists()}{OUTPUT_FOLDER}/"
                if existed
                else "nothing to remove"
            )
        if arguments.json:
            print_json({"ok": True, "removed": existed, "kept": kept})
        return 0
