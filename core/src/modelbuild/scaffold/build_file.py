"""A first BUILD.yaml for some model files."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from modelbuild.api.errors import BuildError, UsageError
from modelbuild.api.planning import Suggestion
from modelbuild.base.stamps import BUILD_FILE, OUTPUT_FOLDER
from modelbuild.load.labels import Label
from modelbuild.plan import routes, sources
from modelbuild.run.session import BuildSession

_SEARCH_DEPTH = 3
# A folder with more entries holds data, and asking every importer about each would take long.
_MOST_ENTRIES = 200
_STYLE: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 10_000}
_HEADER = "# Each target becomes an artifact in build-out/. `build plugins` lists every key.\n"


def write_build_file(session: BuildSession, models: Sequence[Path], backend: str | None) -> list[str]:
    """Write it in the current folder, and return its labels."""
    if os.path.lexists(BUILD_FILE):
        raise UsageError(
            f"{BUILD_FILE} already exists", hint="add the target to it, or move it away", code="exists"
        )
    models = list(dict.fromkeys(models or _discover(session, Path(), _SEARCH_DEPTH)))
    if not models:
        raise UsageError("found no model in this folder", hint="name one: build init path/to/model")
    targets: dict[str, str] = {}
    for path in models:
        name = _name(path, targets)
        targets[name] = _target(session, name, path, backend, is_first=not targets)
    workspace = session.engine.workspace
    is_root = workspace.root == Path.cwd()
    text = _HEADER + "workspace: {}  # marks the root, from which //labels start\n" * is_root
    with open(BUILD_FILE, "x", encoding="utf-8") as file:
        file.write(f"{text}\ntargets:\n" + "\n".join(targets.values()))
    return [str(Label(workspace.current_package, name)) for name in targets]


def _discover(session: BuildSession, path: Path, depth: int) -> Iterator[Path]:
    with contextlib.suppress(BuildError, OSError):
        reading = sources.recognise_argument(session.engine.registry, path)[0]
        if reading.importer:
            reading.importer.suggest(path, reading.kind)  # It refuses a file that is only part of a model.
        yield path
        return
    if depth and path.is_dir() and os.access(path, os.R_OK) and not (path / "pyvenv.cfg").exists():
        children = sorted(path.iterdir())
        for child in children if len(children) <= _MOST_ENTRIES or path == Path() else ():
            if child.name[0] != "." and child.name != OUTPUT_FOLDER and (child.is_file() or child.is_dir()):
                yield from _discover(session, child, depth - 1)


def _name(path: Path, taken: dict[str, str]) -> str:
    path = Path(os.path.abspath(path))
    stem = path.name if path.is_dir() else path.stem
    name = first = re.sub(r"[^\w-]+", "_", stem).strip("_-")[:60] or "model"
    number = 1
    while name.casefold() in (*map(str.casefold, taken), "all"):
        name = f"{first}_{(number := number + 1)}"
    return name


def _target(session: BuildSession, name: str, path: Path, backend: str | None, *, is_first: bool) -> str:
    offers = session.engine.registry.hook.modelbuild_suggest_keys(source=path)
    suggestions: dict[str, Suggestion] = {}
    for suggestion in sorted((each for offer in offers for each in offer), key=lambda s: not s.enabled):
        suggestions.setdefault(suggestion.key, suggestion)
    preferred = suggestions.pop("backend", Suggestion("backend", "")).value
    text = _yaml({name: _source_and_backend(session, path, backend, preferred)})
    for each in suggestions.values():
        if each.enabled or is_first:
            entry = yaml.safe_dump({each.key: each.value}, default_flow_style=True, **_STYLE).strip()[1:-1]
            comment = f"  # {' '.join(each.comment.split())}" if each.comment else ""
            text += f"    {'' if each.enabled else '# '}{entry}{comment}\n"
    return text


def _source_and_backend(
    session: BuildSession, path: Path, wanted: str | None, preferred: str
) -> dict[str, Any]:
    registry = session.engine.registry
    readings = sources.recognise_argument(registry, path)
    for name in [wanted] if wanted else sorted(registry.backends.entries, key=lambda name: name != preferred):
        backend = registry.backends.require(name)
        if route := routes.shortest(registry, readings, backend.formats):
            break
    else:
        raise UsageError(f"{f'backend `{wanted}` cannot' if wanted else 'no backend can'} build {path}")
    importer, keys = route.reading.importer, {}
    if importer and (stage := importer.suggest(path, route.reading.kind)):
        keys = json.loads(
            (session.run(stage, model=sources.needed_part(importer, path)) / "source.json").read_text()
        )
    written = Path(os.path.relpath(path)).as_posix()
    written = "./" * written.startswith((":", "~")) + written
    return {"source": {"path": written, **keys} if keys else written, "backend": backend.name}


def _yaml(target: dict[str, Any]) -> str:
    """Lists of plain values stay on one line; mappings get a line for each key."""

    class Dumper(yaml.SafeDumper):
        def represent_list(self, data: Any) -> yaml.SequenceNode:
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)

    Dumper.add_representer(list, Dumper.represent_list)
    text = yaml.dump(target, Dumper=Dumper, **_STYLE)
    return "".join(f"  {line}\n" for line in text.splitlines())
