"""Finds the command, runs it, and turns whatever goes wrong into an error and an exit code."""

from __future__ import annotations

import contextlib
import gc
import inspect
import os
import signal
import sys
from pathlib import Path
from types import FrameType

from modelbuild import summary
from modelbuild.api.commands import Command
from modelbuild.api.errors import BuildError, UsageError, did_you_mean, storage_error
from modelbuild.base import record, terminal
from modelbuild.cli.build import Build
from modelbuild.cli.command import command_names, find_command
from modelbuild.cli.parser import parser_for
from modelbuild.engine import Engine
from modelbuild.load.labels import is_pattern
from modelbuild.run.incremental import Earlier
from modelbuild.run.session import BuildSession
from modelbuild.tracker import Unreadable

_VALUE_FLAGS_BEFORE_COMMAND = ("--cache-dir", "--tags", "-j", "--jobs")
# What people type who are used to other tools.
_COMMON_SLIPS = {
    "help": "run `build --help`",
    "version": "run `build --version`",
    "build": "building needs no command: run `build //package:name`",
}


def run(arguments: list[str], earlier: Earlier | None = None) -> int:
    # A build allocates many small objects that live to its end; looking for cycles among them is wasted.
    gc.set_threshold(50_000, 50, 100)
    gc.enable()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        return _run(arguments, earlier)
    except SystemExit as leaving:  # From --help or --watch.
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        error, code = BuildError("interrupted", code="interrupted"), summary.INTERRUPTED
    except BrokenPipeError:
        raise
    except Unreadable as unreadable:
        error, code = unreadable.error(unreadable.path), BuildError.exit_code
    except (BuildError, OSError) as raised:
        error = raised if isinstance(raised, BuildError) else storage_error(raised)
        code = error.exit_code
    summary.show_error(error)
    if "--json" in arguments and not terminal.has_printed_json:  # Closing can fail, or be interrupted.
        terminal.print_json(summary.to_json([], [], error))
    return code


def _run(arguments: list[str], earlier: Earlier | None) -> int:
    with contextlib.closing(Engine(Path(record.cache_dir(arguments)))) as engine:
        try:
            command, rest = _choose(engine, arguments, earlier)
            wants_overview = isinstance(command, Build) and (not rest or {"-h", "--help"} & set(rest))
            parser = parser_for(command, engine.registry, _overview(engine) if wants_overview else "")
            if not arguments:
                parser.print_help(sys.stderr)
                return UsageError.exit_code
            parsed = parser.parse(rest)
            with contextlib.closing(BuildSession(engine, vars(parsed))) as session:
                return command.run(session, parsed)
        except (BuildError, Unreadable, OSError):
            raise
        except Exception as error:
            raise engine.registry.blame(error) from error


def _choose(engine: Engine, arguments: list[str], earlier: Earlier | None) -> tuple[Command, list[str]]:
    """The command, and its own arguments. With no command's name, the command is a build."""
    index = 0
    while index < len(arguments) and arguments[index].startswith("-") and arguments[index] != "--":
        index += 2 if arguments[index] in _VALUE_FLAGS_BEFORE_COMMAND else 1
    word = "".join(arguments[index : index + 1])
    rest = arguments[:index] + arguments[index + 1 :]
    if command := find_command(engine.registry, word):
        return command, rest
    flags_take_no_value = set(arguments[:index]) <= {"--json", "-v", "--verbose", "-k", "--keep-going"}
    if word and flags_take_no_value and word != "--" and not is_pattern(word):
        raise UsageError(f"`{word}` is neither a command nor a pattern", hint=_hint(word, engine))
    return Build(arguments, earlier), arguments


def _hint(word: str, engine: Engine) -> str:
    hint = did_you_mean(word, command_names(engine.registry))
    if os.path.isfile(word):
        return f"to declare a target for this file, run `build init {word}`"
    if word in _COMMON_SLIPS:
        return _COMMON_SLIPS[word]
    if hint.endswith("?"):
        return hint
    return f"patterns start with // or :, like {'//' if '/' in word else ':'}{word.lstrip('/')}"


def _overview(engine: Engine) -> str:
    commands = filter(None, (find_command(engine.registry, name) for name in command_names(engine.registry)))
    rows = [
        f"  {command.name:<11}{(inspect.getdoc(command) or '').partition(chr(10))[0]}" for command in commands
    ]
    return "commands (each has its own --help):\n" + "\n".join(rows) + "\n\n"


def _interrupt(number: int, frame: FrameType | None) -> None:
    # Clean-up is short, and a second signal must not cut it off.
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt
