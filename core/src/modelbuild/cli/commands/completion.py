from __future__ import annotations

import contextlib
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.cli.build import Build
from modelbuild.cli.command import CoreCommand, command_names, find_command
from modelbuild.cli.parser import parser_for
from modelbuild.engine import Engine
from modelbuild.load.workspace import Workspace
from modelbuild.run.session import BuildSession

# Each asks the command what may come next, so that it knows the plugins and targets of the moment.
_SCRIPTS = {
    "bash": r"""
_modelbuild() {
    local line=${COMP_LINE:0:COMP_POINT} candidate
    local word=${line##*[[:space:]]}
    COMPREPLY=()
    # Bash replaces only what follows a colon.
    local kept=${word%"${word##*:}"}
    [[ $COMP_WORDBREAKS == *:* ]] || kept=
    while IFS= read -r candidate; do
        printf -v candidate %q "${candidate#"$kept"}"
        COMPREPLY+=("$candidate")
    done < <("${COMP_WORDS[0]}" completion --line="$line" 2>/dev/null)
    [[ ${COMPREPLY[0]} == *[:/] ]] && compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _modelbuild build modelbuild
""",
    "zsh": r"""
_modelbuild() {
    local -a found
    found=(${(f)"$($words[1] completion --line="${(j: :)words[1,CURRENT]}" 2>/dev/null)"})
    (( $#found )) || { _files; return }
    compadd -S '' -- ${(M)found:#*[:/]}
    compadd -- ${found:#*[:/]}
}
compdef _modelbuild build modelbuild
""",
    "fish": r"""
for name in build modelbuild
    complete -c $name -a "($name completion --line=(commandline -cp) 2>/dev/null)"
end
""",
}


class Completion(CoreCommand):
    """Print a script that completes commands, flags and labels in a shell."""

    name = "completion"
    example = 'eval "$(build completion bash)"\nbuild completion fish | source'

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("shell", nargs="?", choices=tuple(_SCRIPTS))
        parser.add_argument(
            "--line", help="for the script: print the ways to end this command line's last word"
        )

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        if arguments.line is not None:
            _, *before, word = re.split(
                r"\s+", f"{arguments.line.lstrip()}{' ' * (' ' not in arguments.line)}"
            )
            for candidate in sorted(set(_candidates(session.engine, before, word))):
                if candidate.startswith(word) and candidate.isprintable():
                    print(candidate)
        elif arguments.shell:
            print(_SCRIPTS[arguments.shell].strip())
        else:
            raise UsageError("which shell?", hint=f"name one of {', '.join(_SCRIPTS)}")
        return 0


def _candidates(engine: Engine, before: Sequence[str], word: str) -> Iterator[str]:
    command = next(filter(None, (find_command(engine.registry, each) for each in before)), None)
    if word.startswith(("//", ":")):
        with contextlib.suppress(BuildError):
            yield from _labels(engine.workspace, word)
    elif word.startswith("-"):
        yield from parser_for(command or Build([], None), engine.registry).flags()
    elif not before:
        yield from ("//", *command_names(engine.registry))
    elif command:
        yield from parser_for(command, engine.registry).choices_after(before[-1])


def _labels(workspace: Workspace, word: str) -> Iterator[str]:
    written, colon, _ = word.partition(":")
    if colon:
        names = workspace.package(written[2:] if written else workspace.current_package)
        yield from (f"{written}:{name}" for name in ("all", *names))
        return
    folder = written[2:].rpartition("/")[0]
    yield f"//{folder}/..." if folder else "//..."
    for package in workspace.packages_below(folder):
        below, slash, _ = package.removeprefix(folder).lstrip("/").partition("/")
        yield "//" + "/".join(filter(None, (folder, below))) + (slash or ":")
