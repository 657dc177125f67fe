from __future__ import annotations

from argparse import ArgumentParser, Namespace

from modelbuild.api.errors import BuildError
from modelbuild.api.sizes import parse_size, size_text
from modelbuild.base.terminal import print_json
from modelbuild.cli.command import CoreCommand
from modelbuild.run.session import BuildSession
from modelbuild.store import maintenance


class Cache(CoreCommand):
    """Measure, trim or verify the cache.

    stats   show its size and limit ($MODELBUILD_CACHE_SIZE)
    gc      drop the least recently used results until it fits the limit
    verify  read everything and remove what is damaged, which the next build makes again
    """

    name = "cache"
    example = "build cache gc --max-size 2GiB"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=("stats", "gc", "verify"))
        parser.add_argument("--max-size", metavar="SIZE", type=parse_size, help="for gc; 0 empties the cache")

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        engine = session.engine
        limit = maintenance.size_limit() if arguments.max_size is None else arguments.max_size
        if arguments.action == "stats":
            figures = {**maintenance.stats(engine.read_only_store or engine.store), "limit_bytes": limit}
        elif engine.read_only_store:
            message = f"cannot {arguments.action} {engine.cache_dir}, which cannot be written"
            raise BuildError(message, hint="run this as the cache's owner", code="io_error")
        elif arguments.action == "gc":
            figures = maintenance.collect(engine.store, limit)
        else:
            figures = maintenance.verify(engine.store)
        if arguments.json:
            print_json({"ok": True, "folder": str(engine.cache_dir), **figures})
            return 0
        print(engine.cache_dir)
        for name, number in figures.items():
            title = name.removesuffix("_bytes").replace("bytes", "size").replace("_", " ")
            print(f"  {title:<17}{size_text(number) if name.endswith('bytes') else number}")
        return 0
