"""The command with no name: build these patterns, and leave a record for the short path."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from modelbuild import summary
from modelbuild.api.errors import BuildError, UsageError
from modelbuild.base import record, terminal
from modelbuild.base.record import CommandRecord
from modelbuild.base.stamps import process_limits
from modelbuild.cli.command import CoreCommand
from modelbuild.run.incremental import Earlier, Increment
from modelbuild.run.session import BuildSession
from modelbuild.shortcut.handoff import BUILDER


class Build(CoreCommand):
    """Build targets, and check each model against its source."""

    name = ""
    example = "build //models:foo\nbuild //... --tags mobile -k\nbuild -- //... -//experiments/..."
    builds = True

    def __init__(self, arguments: list[str], earlier: Earlier | None) -> None:
        self._arguments = arguments
        self._earlier = earlier

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = "build PATTERN... [flags]\n       build COMMAND ..."
        parser.add_argument(
            "patterns", nargs="*", metavar="PATTERN", help="//pkg:name, :name, //pkg:all or //..."
        )
        parser.add_argument("--watch", action="store_true", help="build again whenever an input changes")
        parser.add_argument("--version", action="store_true", help="print modelbuild's version")

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        if arguments.version:
            print("modelbuild", session.engine.code.distributions.version("modelbuild"))
            return 0
        if not arguments.patterns:
            raise UsageError("nothing to build", hint="give a pattern, such as //...")
        if arguments.watch:
            from modelbuild.cli.watch import watch

            return watch([argument for argument in self._arguments if argument != "--watch"])
        seen = session.engine.tracker.record
        try:
            increment = Increment(session.engine.workspace, seen, self._earlier)
            labels = session.select(arguments.patterns)
            changed = increment.changed(labels)
            outcomes, result = session.build_labels(changed, taken=increment.rival_outputs(labels, changed))
        except BuildError:
            seen.reusable = False  # It is still what --watch waits on.
            record.save(self._arguments, seen)
            raise
        targets = increment.finish(labels, outcomes, as_json=arguments.json)
        _note_server(seen, session)
        record.save(self._arguments, seen)
        summary.show_targets(targets)
        if arguments.json:
            terminal.print_json(summary.to_json(targets, session.warnings))
        return result.exit_code


def _note_server(seen: CommandRecord, session: BuildSession) -> None:
    """Name the one that can take over the next rebuild. A build that ran nothing starts none."""
    if session.flags.warm_workers and session.flags.is_local:
        servers = session.services.servers
        if any(result.status == "ran" for result in session.settled.values()):
            servers.prepare({}, [BUILDER])
        seen.server, seen.process_limits = str(servers.path({}, [BUILDER])), process_limits()
