"""Parsers whose mistakes are ordinary errors, and the flags that commands share."""

from __future__ import annotations

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from modelbuild.api.commands import Command
from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.api.output_files import output_file, output_folder
from modelbuild.api.sizes import parse_size
from modelbuild.load.labels import is_pattern
from modelbuild.plugins.registry import Registry
from modelbuild.run.profile import TRACE_MARKER


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, hint=f"see `{self.prog} --help`")

    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]

    def choices_after(self, word: str) -> list[str]:
        """The values that this flag, or this command's name, may be followed by."""
        actions = (each for each in self._actions if word in (each.option_strings or self.prog.split()))
        return [str(choice) for action in actions for choice in action.choices or ()]

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Flags and positional arguments may be mixed. After `--`, all are positional."""
        split = arguments.index("--") if "--" in arguments else len(arguments)
        before = list(arguments[:split])
        for index in reversed(range(len(before) - 1)):
            if before[index] == "--tags":  # Its value may start with a dash.
                before[index : index + 2] = [f"--tags={before[index + 1]}"]
        # argparse takes `-//x` for a flag even after `--` when it intermixes, so these are disguised.
        hidden = {f"\0{index}": text for index, text in enumerate(arguments[split + 1 :])}
        hidden = {(text if not text.startswith("-") else key): text for key, text in hidden.items()}
        parsed, unknown = self.parse_known_intermixed_args([*before, *hidden])
        if unknown:
            unknown[0] = re.sub(r"://.*@", "://", unknown[0])  # Never echo a password.
            hint = did_you_mean(unknown[0].partition("=")[0], self.flags())
            if is_pattern(unknown[0][1:]) and not unknown[0].startswith("--"):
                hint = "put `--` before patterns that start with a dash"
            raise UsageError(
                f"unexpected argument `{unknown[0]}`",
                hint=hint if hint.endswith(("?", "dash")) else f"see `{self.prog} --help`",
            )
        for name, value in vars(parsed).items():
            if isinstance(value, list):
                setattr(
                    parsed,
                    name,
                    [hidden.get(item, item) if isinstance(item, str) else item for item in value],
                )
        return parsed


def parser_for(command: Command, registry: Registry, epilog: str = "") -> Parser:
    example = "\n".join(f"  {line}" for line in getattr(command, "example", "").strip().splitlines())
    parser = Parser(
        prog=f"build {command.name}".strip(),
        description=inspect.getdoc(command),
        epilog=f"{epilog}example:\n{example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        conflict_handler="resolve",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object on stdout")
    parser.add_argument("-v", "--verbose", action="store_true", help="show what stages print")
    parser.add_argument(
        "--cache-dir", metavar="DIR", help="default: $MODELBUILD_CACHE_DIR, or the user's cache"
    )
    parser.add_argument(
        "--no-warm-workers",
        dest="warm_workers",
        action="store_false",
        help="leave no worker running afterwards",
    )
    if command.builds:
        _add_build_flags(parser)
        registry.hook.modelbuild_add_arguments(parser=parser)
    command.add_arguments(parser)
    return parser


def add_tags_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tags",
        metavar="A,-B",
        action="extend",
        type=lambda text: [tag.strip() for tag in text.split(",") if tag.strip()],
        help="keep targets with any of these tags, and drop those with a -tag",
    )


def _add_build_flags(parser: argparse.ArgumentParser) -> None:
    add_tags_flag(parser)
    add = parser.add_argument
    add(
        "-j", "--jobs", metavar="N", type=_at_least(1, int), help="stages to run at once (default: the cores)"
    )
    add("-k", "--keep-going", action="store_true", help="after a failure, still build the other targets")
    add("--strict", action="store_true", help="fail a target that cannot be checked")
    add(
        "--dump-ir",
        metavar="DIR",
        type=output_folder,
        help="rerun the stages that can dump IR, and write it here",
    )
    add(
        "--profile",
        metavar="FILE",
        type=output_file(TRACE_MARKER),
        help="write a Chrome trace, and print the critical path",
    )
    add(
        "--memory",
        metavar="SIZE",
        type=_at_least(1, parse_size),
        help="for all stages (default: what is free)",
    )
    add("--stage-timeout", metavar="SECONDS", type=_at_least(0, float), help="default 3600; 0 for none")
    add("--executor", metavar="NAME", help="where stages run (default: local)")


def _at_least(least: int, convert: Callable[[str], Any]) -> Callable[[str], Any]:
    def checked(text: str) -> Any:
        try:
            if least <= (value := convert(text)) < 1e18:
                return value
        except (ValueError, BuildError):
            pass
        raise argparse.ArgumentTypeError(f"`{text}` is not a valid amount; the least is {least}")

    return checked
