"""`build compare`: targets side by side."""

from __future__ import annotations

import dataclasses
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from modelbuild import Command, Context, Output, Plan, Session, print_json
from modelbuild_check.commands.rows import FIGURES, HEADER, Row
from modelbuild_check.commands.saving import write_file
from modelbuild_check.commands.targets import StandIns
from modelbuild_check.commands.terminal import print_table
from modelbuild_check.planning import check_settings, has_interface, plan_samples
from modelbuild_check.settings import Check
from modelbuild_check.stages import NumPyStage

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


@dataclass(frozen=True)
class Timing(NumPyStage):
    """Ask for the first of the check's calls to be timed."""

    name = "check.timing"
    produces = "samples"

    def run(self, context: Context) -> None:
        from modelbuild_check.samples.folder import read_batches, write_batches
        from modelbuild_check.samples.made_up import random_batches
        from modelbuild_formats import Interface

        samples = context.inputs["samples"]
        interface = Interface.read(samples)
        default = interface.signature()
        calls = (batch for batch in read_batches(samples) if batch.call.signature == default.name)
        first = next(calls, None) or next(random_batches([default]))
        write_batches(context.output, interface, [first], timed=True, keep_going=True)


class CompareCommand(Command):
    """Build targets, and set their size, error, accuracy and latency side by side.

    Latency is the median time of one call on this machine, which says little about another.
    A target that fails still has its row.
    """

    name = "compare"
    example = "build compare //models:all --html compare.html"
    builds = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("patterns", nargs="+", metavar="PATTERN", help="the targets")
        parser.add_argument("--html", type=Path, metavar="FILE", help="also write one page, with plots")
        parser.set_defaults(keep_going=True)

    def run(self, session: Session, arguments: Namespace) -> int:
        stand_ins = StandIns()
        result = session.build(arguments.patterns, lambda plan: _plan_timing(plan, stand_ins))
        stand_ins.tell("error, accuracy and latency are of")
        rows = [Row.of(target) for target in result.targets]
        if arguments.html:
            from modelbuild_check.commands.page import page

            write_file(arguments.html, page(rows, result.stages).encode(errors="replace"))
            print(f"wrote {arguments.html}", file=sys.stderr)
        if arguments.json:
            print_json({"ok": not result.exit_code, "targets": list(map(dataclasses.asdict, rows))})
        else:
            print_table((row.cells() for row in rows), header=HEADER, right=FIGURES)
        return result.exit_code


def _plan_timing(plan: Plan, stand_ins: StandIns) -> Output | None:
    if not has_interface(plan):
        return None
    samples = plan.add(Timing(), samples=plan_samples(plan, check_settings(plan) or Check()))
    if results := plan.run(stand_ins.model_to_run(plan), samples):
        plan.always_run(results)
    return results
