"""The command with no name: build these patterns, and leave a record for the short path."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from modelbuild import summary
from modelbuild.api.errors import BuildError, UsageError
from modelbuild.base import record, terminal
from modelbuild.base.record import CommandRecord
from modelbuild.base.stamps import Stamp, process_limits
from modelbuild.cli.command import CoreCommand
from modelbuild.load.labels import Label
from modelbuild.run.outcomes import TargetOutcome
from modelbuild.run.session import BuildSession
from modelbuild.shortcut.handoff import BUILDER
from modelbuild.shortcut.replay import summaries

#: A record that still holds but for some targets, and their labels.
Partial = tuple[CommandRecord, list[str]]


class Build(CoreCommand):
    """Build model targets, and check each artifact against its source."""

    name = ""
    example = "build //models:foo\nbuild //... --tags mobile -k\nbuild -- //... -//experiments/..."
    builds = True

    def __init__(self, arguments: list[str], partial: Partial | None) -> None:
        self._arguments = arguments
        self._partial = partial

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
            outcomes, result = session.build_labels(self._labels(session, arguments.patterns))
        except BuildError:
            seen.reusable = False  # It is still what --watch waits on.
            record.save(self._arguments, seen)
            raise
        earlier = summaries(self._partial[0]) if self._partial else []
        entries = {each.label: each for each in (*earlier, *(outcome.summary for outcome in outcomes))}
        self._complete(seen, session, outcomes)
        record.save(self._arguments, seen)
        ordered = [entries[label] for label in seen.targets]
        summary.show_targets(ordered)
        if arguments.json:
            terminal.print_json(summary.to_json(ordered, session.warnings))
        return result.exit_code

    def _labels(self, session: BuildSession, patterns: list[str]) -> dict[Label, BuildError | None]:
        if self._partial is None:
            return session.select(patterns)
        previous, stale = self._partial
        session.engine.tracker.record.inherit(previous)
        for message in previous.warnings:
            session.warn(message)
        return dict.fromkeys(Label(*text[2:].rsplit(":", 1)) for text in stale)

    def _complete(self, seen: CommandRecord, session: BuildSession, outcomes: list[TargetOutcome]) -> None:
        inputs: dict[Label, dict[str, Stamp]] = {}
        for outcome in outcomes:
            planned = outcome.planned
            stamps = inputs[planned.label] = (
                dict(inputs[planned.dependency.label]) if planned.dependency else {}
            )
            stamps.update(planned.stamps)
            for snapshot in planned.plan.snapshots if planned.plan else ():
                stamps.update(snapshot.stamps)
            entry = None if outcome.output_stamps is None else vars(outcome.summary.as_cached())
            seen.targets[str(planned.label)] = ({**stamps, **(outcome.output_stamps or {})}, entry)
        seen.warnings = session.warnings
        flags = session.flags
        if flags.warm_workers and flags.is_local:
            ran = any(done.status == "ran" for done in session.settled.values())
            if ran:
                session.services.servers.prepare({}, [BUILDER])
            seen.server = str(session.services.servers.path({}, [BUILDER]))
            seen.process_limits = process_limits()
        mistaken = any(outcome.planned.error for outcome in outcomes)
        measuring = any(node.always_run for node in session.settled)
        if mistaken or measuring or flags.dump_ir or flags.profile or session.engine.registry.has_listeners:
            seen.reusable = False
