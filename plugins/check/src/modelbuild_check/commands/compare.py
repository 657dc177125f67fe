"""`build compare`: targets side by side."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelbuild import (
    CheckError,
    Command,
    Context,
    Output,
    Plan,
    Session,
    UsageError,
    output_file,
    print_json,
    printable,
)
from modelbuild_check.commands.baseline import HEADER as BASELINE_HEADER
from modelbuild_check.commands.baseline import Change, Growth, Limits, fraction
from modelbuild_check.commands.markup import POLICY
from modelbuild_check.commands.rows import FIGURES, HEADER, Row
from modelbuild_check.commands.saving import write_file
from modelbuild_check.commands.targets import StandIns
from modelbuild_check.commands.terminal import print_table
from modelbuild_check.planning import check_settings, has_interface, plan_samples
from modelbuild_check.settings import Check
from modelbuild_check.stages import NumPyStage
from modelbuild_formats import counted, listed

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
        first = next(calls, None) or next(random_batches([default], landmarks=interface.landmarks))
        write_batches(context.output, interface, [first], timed=True, keep_going=True)


class CompareCommand(Command):
    """Build targets, and set their size, error, accuracy and latency side by side.

    Latency is the median time of one call on this machine, which says little about another.
    A target that fails still has its row. With --baseline, each is also set beside an earlier build,
    and one that falls behind it by more than a limit makes the command exit 3.
    """

    name = "compare"
    example = "build compare //models:all --baseline last-release.zip --max-size-growth 5%"
    builds = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("patterns", nargs="+", metavar="PATTERN", help="the targets")
        add("--html", type=output_file(POLICY), metavar="FILE", help="also write one page, with plots")
        add("--baseline", type=Path, metavar="DIR", help="an earlier build-out/, or a bundle's zip")
        add(
            "--max-size-growth",
            type=Growth.from_text,
            metavar="LIMIT",
            help="over the baseline: 5%% or 10KiB",
        )
        add("--max-accuracy-drop", type=fraction, metavar="LIMIT", help="below the baseline: 0.01 or 1%%")
        parser.set_defaults(keep_going=True)

    def run(self, session: Session, arguments: Namespace) -> int:
        from modelbuild_check.commands.page import page
        from modelbuild_check.commands.reports import read_baseline

        limits = Limits(arguments.max_size_growth, arguments.max_accuracy_drop)
        if arguments.baseline is None and limits != Limits(None, None):
            raise UsageError("a limit on the change needs a baseline", hint="add `--baseline DIR`")
        # Before the build, which may write over it.
        earlier = read_baseline(arguments.baseline) if arguments.baseline else {}
        stand_ins = StandIns()
        result = session.build(arguments.patterns, lambda plan: _plan_timing(plan, stand_ins), quiet=True)
        stand_ins.tell("error, accuracy and latency are of")
        rows = [Row.of(target) for target in result.targets if target.report.get("backend", True)]
        changes = [Change(row, earlier.get(row.label)) for row in rows]
        regressions = [f"{each.row.label}: {text}" for each in changes for text in limits.regressions(each)]
        warnings = list(_unapplied(limits, changes))
        exit_code = result.exit_code or (CheckError.exit_code if regressions else 0)

        header = (*HEADER, *BASELINE_HEADER) if earlier else HEADER
        cells = [[*each.row.cells(), *each.cells()][: len(header)] for each in changes]
        if arguments.html:
            write_file(arguments.html, page(rows, result.stages).encode(errors="replace"))
            print(f"wrote {arguments.html}", file=sys.stderr)
        if markdown := getattr(arguments, "markdown_file", None):
            _append_markdown(markdown, header, cells, regressions, warnings)
        if arguments.json:
            targets = [_to_json(each, limits) if earlier else asdict(each.row) for each in changes]
            print_json({"ok": not exit_code, "targets": targets})
        else:
            print_table(cells, header=header, right={*FIGURES, *range(len(HEADER), len(header))})
        for kind, messages in (("warning", warnings), ("error", regressions)):
            for message in messages:
                print(f"{kind}: {printable(message)}", file=sys.stderr)
        return exit_code


def _unapplied(limits: Limits, changes: Sequence[Change]) -> Iterator[str]:
    labels: dict[str, list[str]] = {}
    for change in changes:
        for flag in limits.unapplied(change):
            labels.setdefault(flag, []).append(change.row.label)
    for flag, lacking in labels.items():
        yield f"{flag} was not applied to {listed(lacking, form='{}')}: one of the builds lacks that figure"


def _to_json(change: Change, limits: Limits) -> dict[str, Any]:
    return {
        **asdict(change.row),
        "baseline": change.earlier and asdict(change.earlier),
        "regressions": list(limits.regressions(change)),
        "unapplied_limits": list(limits.unapplied(change)),
    }


def _append_markdown(
    path: Path,
    header: Sequence[str],
    cells: Sequence[Sequence[str]],
    regressions: Sequence[str],
    warnings: Sequence[str],
) -> None:
    """Add to the outcome of the build, which `--markdown` has written there."""
    from modelbuild_ci import markdown_table, markdown_text

    title = f"Comparison: {counted(len(regressions), 'regression')}" if regressions else "Comparison"
    notes = [f"- **{markdown_text(text)}**" for text in regressions]
    notes += [f"- {markdown_text(text)}" for text in warnings]
    with path.open("a", encoding="utf-8") as file:
        print(f"\n### {title}\n", markdown_table(header, cells), "", *notes, sep="\n", file=file)


def _plan_timing(plan: Plan, stand_ins: StandIns) -> Output | None:
    if not has_interface(plan):
        return None
    samples = plan.add(Timing(), samples=plan_samples(plan, check_settings(plan) or Check()))
    if results := plan.run(stand_ins.model_to_run(plan), samples):
        plan.always_run(results)
    return results
