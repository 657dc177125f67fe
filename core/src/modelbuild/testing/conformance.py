"""What every backend must do for caching to be right."""

from __future__ import annotations

import functools
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from modelbuild.plugins.distributions import canonical
from modelbuild.testing.workspaces import Workspace

_LABEL = "//:subject"
_FREE_TO_IMPORT = ("modelbuild", "pluggy")
# Nearly every stage touches NumPy, and its results do not move from version to version.
_NEED_NO_DECLARING = (*_FREE_TO_IMPORT, "numpy")
_IMPORT_PROBE = """
import sys
from importlib.metadata import entry_points
from pathlib import Path
from modelbuild import PythonFile, hookimpl

def is_library(module):
    return "-packages" in str(getattr(module, "__dict__", {}).get("__file__"))

before = set(sys.modules)
plugin = sys.argv[1]
(PythonFile(Path(plugin)) if plugin.endswith(".py") else entry_points(group="modelbuild")[plugin]).load()
print("\\n", *(name for name, module in sys.modules.items() if name not in before and is_library(module)))
"""


def check_backend(workspace: Workspace, target: Mapping[str, Any], *, plugins: Sequence[str] = ()) -> None:
    """Build `target`, whose files are in `workspace`, and assert that its backend conforms.

    It must be cheap to import, give the same bytes from two empty caches, have every option in its
    key, and use no file, variable or library that it does not declare. `plugins` names files of the
    workspace, for a backend that is not installed. The root BUILD.yaml is replaced.
    """
    __tracebackhide__ = True
    _declare(workspace, target, plugins)
    offered = json.loads(workspace.command("plugins", "--json").stdout)
    backend = next((each for each in offered["backends"] if each["name"] == target["backend"]), None)
    assert backend, f"no backend `{target['backend']}` is loaded: {offered['faults']}"
    offers = [*backend["stages"], *offered["importers"], *offered["passes"], *offered["runners"]]
    stages = [stage for stage in offers if stage["plugin"] in (backend["plugin"], None)]
    faults = list(_heavy_imports(workspace, backend["plugin"], _packages(stages), plugins))
    first = workspace.build(_LABEL)
    assert first.exit_code == 0, f"the target does not build:\n{first.stderr}"
    with tempfile.TemporaryDirectory(prefix="conformance-") as folder:
        report, uses = _audited_build(workspace, Path(folder), stages)
    if report["artifacts"] != first.report(_LABEL)["artifacts"]:
        faults.append("not deterministic: a second build, from an empty cache, gave other bytes")
    faults += dict.fromkeys(_undeclared(uses, stages, _search_path(workspace)))
    # Another plugin's converter has options too, and need not be on this target's route.
    converters = [stage for stage in offered["converters"] if stage["plugin"] != backend["plugin"]]
    foreign = _option_names(converters) - _option_names(stages)
    options = [option for option in backend["options"] if option["name"] not in foreign]
    faults += _options_outside_the_key(workspace, target, plugins, options)
    _declare(workspace, target, plugins)
    assert not faults, f"backend `{backend['name']}` does not conform:\n- " + "\n- ".join(faults)


def _declare(workspace: Workspace, target: Mapping[str, Any], plugins: Sequence[str]) -> None:
    workspace.targets({"subject": target}, workspace={"plugins": list(plugins)})


def _packages(stages: Sequence[Any]) -> set[str]:
    return {stage["module"].partition(".")[0] for stage in stages}


def _search_path(workspace: Workspace) -> list[str]:
    """The command's PYTHONPATH."""
    text = {**os.environ, **workspace.environment}.get("PYTHONPATH")
    return text.split(os.pathsep) if text else []


def _heavy_imports(workspace: Workspace, plugin: str, own: set[str], plugins: Sequence[str]) -> Iterator[str]:
    files = (str(workspace.root / name) for name in plugins if Path(name).stem == plugin)
    probe = [sys.executable, "-B", "-P", "-c", _IMPORT_PROBE, next(files, plugin)]
    done = subprocess.run(
        probe, env={**os.environ, **workspace.environment}, capture_output=True, text=True, check=True
    )
    loaded = dict.fromkeys(name.partition(".")[0] for name in done.stdout.splitlines()[-1].split())
    if heavy := [name for name in loaded if name not in own and not name.startswith(_FREE_TO_IMPORT)]:
        yield f"not cheap to import: every build loads {', '.join(heavy[:5])}; import inside `run`"


def _audited_build(original: Workspace, folder: Path, stages: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Build a copy, in workers that note what the plugin's own code reaches for."""
    copy = Workspace(folder)
    shutil.copytree(original.root, copy.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build-out"))
    audit = folder / "audit"
    audit.mkdir()
    shutil.copy(Path(__file__).with_name("audit.py"), audit / "sitecustomize.py")
    (audit / "audited").write_text(" ".join(_packages(stages)))
    (audit / "uses").touch()
    search_path = os.pathsep.join([str(audit), *_search_path(original)])
    copy.environment = {**original.environment, "PYTHONPATH": search_path}
    build = copy.build(_LABEL, "--no-warm-workers")
    assert build.exit_code == 0, f"the target does not build in another folder:\n{build.stderr}"
    uses = sorted(set((audit / "uses").read_text().splitlines()))
    return build.report(_LABEL), [json.loads(use) for use in uses]


def _undeclared(uses: Sequence[Any], stages: Sequence[Any], search_path: Sequence[str]) -> Iterator[str]:
    own = _packages(stages)
    # What the plugin uses as it is imported, any of its stages may declare.
    by_any = {key: [name for stage in stages for name in stage[key]] for key in ("tools", "environment")}
    for use in ({"stage": "the plugin", **by_any, **use} for use in uses):
        kind, name, fault = use["kind"], use["name"], f"undeclared input: {use['stage']}"
        if kind == "file":
            yield f"{fault} opens {name}; take it as a `File` option"
        elif kind == "variable" and name not in use["environment"]:
            yield f"{fault} reads ${name}; list it in `environment`"
        elif kind == "module" and name not in own and not name.startswith(_NEED_NO_DECLARING):
            owners = _distributions_by_module((*search_path, *sys.path)).get(name)
            if owners and owners.isdisjoint(map(canonical, use["tools"])):
                yield f"{fault} imports {name}; list `{min(owners)}` in `tools`"


@functools.cache
def _distributions_by_module(search_path: tuple[str, ...]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for distribution in importlib.metadata.distributions(path=list(search_path)):
        lines = (distribution.read_text("RECORD") or "").splitlines()
        for module in {re.split("[/.]", line, maxsplit=1)[0] for line in lines} - {""}:
            found.setdefault(module, set()).add(canonical(distribution.name))
    return found


def _option_names(stages: Sequence[Any]) -> set[str]:
    return {option["name"] for stage in stages for option in stage["options"]}


def _options_outside_the_key(
    workspace: Workspace, target: Mapping[str, Any], plugins: Sequence[str], options: Sequence[Any]
) -> Iterator[str]:
    given = target.get("options", {})
    for option in options:
        name = option["name"]
        others = () if "." in name else _other_values(option["type"], given.get(name, option["default"]))
        for other in others:
            _declare(workspace, {**target, "options": {**given, name: other}}, plugins)
            explained = json.loads(workspace.command("explain", _LABEL, "--json").stdout)
            if not explained["ok"]:  # The plugin refuses this value.
                continue
            if explained["targets"][0]["up_to_date"]:
                yield f"option outside the key: changing `{name}` to {other!r} reruns nothing"
            break


def _other_values(kind: str, current: Any) -> list[Any]:
    if kind == "bool":
        return [not current]
    if kind in ("int", "number"):
        return [(current or 0) + 1, (current or 0) - 1]
    if kind == "text":
        return [f"{current or ''}1"]
    return [word for word in kind.split(", ") if word != str(current)] if ", " in kind else []
