"""A working plugin package to start from."""

from __future__ import annotations

import importlib.util
import os
import re
from pathlib import Path
from string import Template

from modelbuild.api.errors import UsageError
from modelbuild.plugins.registry import Registry

_TEMPLATES = Path(__file__).parent / "template"
_FILES = {
    "README.md": "README.md.in",
    "pyproject.toml": "pyproject.toml.in",
    "src/$module/__init__.py": "plugin.py.in",
    "tests/test_$word.py": "test_plugin.py.in",
}


def write_plugin_package(name: str, registry: Registry) -> list[Path]:
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise UsageError(f"`{name}` cannot name a plugin", hint="use lower-case letters, digits, - and _")
    if name in (*registry.origins, *registry.backends.entries):
        raise UsageError(f"`{name}` is taken by an installed plugin", hint="choose another name")
    if os.path.lexists(name):
        raise UsageError(f"{name} already exists", hint="choose another name, or move it away", code="exists")
    word = name.replace("-", "_")
    module = f"modelbuild_{word}"
    if importlib.util.find_spec(module):  # A built-in package may have a name that no plugin has.
        module += "_plugin"
    values = {
        "name": name,
        "word": word,
        "module": module,
        "title": word.title().replace("_", ""),
    }
    files = {
        Path(name, Template(path).substitute(values)): _TEMPLATES / source for path, source in _FILES.items()
    }
    for file, template in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(Template(template.read_text()).substitute(values))
    return list(files)
