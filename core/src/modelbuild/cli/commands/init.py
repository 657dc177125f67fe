from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from modelbuild.api.errors import UsageError
from modelbuild.base.terminal import paint, print_json, say
from modelbuild.cli.command import CoreCommand
from modelbuild.run.session import BuildSession
from modelbuild.scaffold.build_file import write_build_file
from modelbuild.scaffold.plugin_package import write_plugin_package


class Init(CoreCommand):
    """Write a BUILD.yaml for model files, or a plugin package. Never overwrites.

    With no MODEL, it looks for models in the current folder and those just below it.
    """

    name = "init"
    example = "build init MODEL\nbuild init --plugin acme"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("models", nargs="*", metavar="MODEL", type=Path)
        parser.add_argument("--backend", metavar="NAME", help="default: the one that the plugins suggest")
        parser.add_argument(
            "--plugin", metavar="NAME", help="write a package with the backend NAME into NAME/"
        )

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        if arguments.plugin is None:
            files, labels = (
                [Path("BUILD.yaml")],
                write_build_file(session, arguments.models, arguments.backend),
            )
            next_step = f"build {labels[0] if len(labels) == 1 else ':all'}"
        elif arguments.models:
            raise UsageError("--plugin takes no model", hint="run the two forms one after the other")
        else:
            files, labels = write_plugin_package(arguments.plugin, session.engine.registry), []
            next_step = f"pip install -e ./{arguments.plugin} && pytest {arguments.plugin}"
        say(paint("\n".join([*(f"wrote {file}" for file in files), f"next: {next_step}"])))
        if arguments.json:
            print_json({"ok": True, "files": [str(file) for file in files], "targets": labels})
        return 0
