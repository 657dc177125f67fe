from __future__ import annotations

import json
import shutil
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

from modelbuild.base.terminal import print_json
from modelbuild.cli.command import CoreCommand
from modelbuild.reference.catalogue import catalogue
from modelbuild.run.session import BuildSession


class Plugins(CoreCommand):
    """List the plugins, with their backends, stages and options."""

    name = "plugins"
    example = "build plugins"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--markdown", action="store_true", help="print the option reference")

    def execute(self, session: BuildSession, arguments: Namespace) -> int:
        offered = catalogue(session.engine.registry)
        if arguments.json:
            print_json({"ok": True, **offered})
        else:
            print("\n".join(_markdown(offered) if arguments.markdown else _text(offered)))
        return 0


class _Section(NamedTuple):
    title: str
    about: str
    options: list[dict[str, Any]]


def _sections(offered: dict[str, Any]) -> Iterator[_Section]:
    for backend in offered["backends"]:
        stages = ", ".join(f"`{stage['name']}`" for stage in backend["stages"])
        yield _Section(f"`options` of backend `{backend['name']}`", f"Stages: {stages}.", backend["options"])
    readers: dict[str, list[dict[str, Any]]] = {}
    for stage in offered["importers"]:
        readers.setdefault(", ".join(f"`{name}`" for name in stage["formats"]), []).append(stage)
    for formats, group in readers.items():
        about = ", or by ".join(f"`{stage['name']}` into `{stage['produces']}`" for stage in group)
        keys = {option["name"]: option for stage in group for option in stage["options"]}
        options = [option for name, option in keys.items() if name != "format"]
        yield _Section(f"`source` of format {formats}", f"Read by {about}.", options)
    for stage in offered["passes"]:
        yield _Section(
            f"Pass `{stage['name']}`", f"On `{stage['consumes']}`. {stage['summary']}", stage["options"]
        )
    for rule in offered["rules"]:
        yield _Section(f"Rule `{rule['name']}`", rule["summary"], rule["options"])
    yield _Section("Other keys of a target", "", offered["target_keys"])
    yield _Section("Other keys of `workspace`", "", offered["workspace_keys"])


def _default(option: dict[str, Any]) -> str:
    value = option["default"]
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _text(offered: dict[str, Any]) -> Iterator[str]:
    width = max(shutil.get_terminal_size().columns, 30)
    yield "Plugins"
    yield from (f"  {plugin['name']} ({plugin['origin']})" for plugin in offered["plugins"])
    for section in _sections(offered):
        yield "\n" + section.title.replace("`", "")
        yield from textwrap.wrap(
            section.about.replace("`", ""), width, initial_indent="  ", subsequent_indent="  "
        )
        for option in section.options:
            default = f"; default {_default(option)}" if _default(option) else ""
            text = f"{option['name']} ({option['type']}{default})  {option['help']}"
            yield from textwrap.wrap(text, width, initial_indent="  ", subsequent_indent="      ")
    yield "\nConverters"
    yield from (f"  {s['name']} ({s['consumes']} to {s['produces']})" for s in offered["converters"])
    yield "\nRunners"
    yield from (f"  {stage['name']} ({stage['consumes']})" for stage in offered["runners"])


def _markdown(offered: dict[str, Any]) -> Iterator[str]:
    yield "# Option reference\n\nGenerated from the stages by `build plugins --markdown`."
    for section in _sections(offered):
        yield f"\n## {section.title}" + f"\n\n{section.about}" * bool(section.about)
        if section.options:
            yield "\n| Key | Type | Default | Meaning |\n|---|---|---|---|"
        for option in section.options:
            cells = (f"`{option['name']}`", option["type"], _default(option), option["help"])
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
