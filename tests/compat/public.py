"""What this checkout makes public, as JSON data. Run it to print that."""

import dataclasses
import importlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from modelbuild import Stage
from modelbuild.api import hookspecs

REPOSITORY = Path(__file__).parents[2]


def public():
    return {
        "python": dict(python_names()),
        "names": sorted({*hooks(), *stages(), *keys(), *flags(), *packaging()}),
    }


def python_names():
    """Each name, with its parameters if it can be called."""
    packages = sorted(path.name for path in REPOSITORY.glob("plugins/*/src/modelbuild_*"))
    toolkits = [f"{package}.toolkit" for package in packages if find_spec(f"{package}.toolkit")]
    yield "modelbuild_tf.ENVIRONMENT", None
    for module in ("modelbuild", "modelbuild.testing", *packages, *toolkits):
        for name in getattr(importlib.import_module(module), "__all__", ()):
            value = getattr(sys.modules[module], name)
            yield f"{module}.{name}", parameters(value)
            if inspect.isclass(value):
                yield from ((f"{module}.{name}.{member}", taken) for member, taken in members(value))


def members(cls):
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("modelbuild"):
            assigned = re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base))
            for name in sorted({*vars(base), *inspect.get_annotations(base), *assigned}):
                if not name.startswith("_"):
                    yield name, parameters(getattr(cls, name, None))


def parameters(value):
    """As they are written in Python, without types: `["stage", "/", "key=None", "**inputs"]`."""
    own = inspect.isfunction(value) or inspect.ismethod(value) or dataclasses.is_dataclass(value)
    if inspect.isclass(value) and not own:
        own = getattr(value.__init__, "__module__", "").startswith("modelbuild")
    if not own:
        return None
    bare = [
        each.replace(annotation=each.empty, default=plain_default(each))
        for each in inspect.signature(value).parameters.values()
    ]
    return [
        text for text in str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "...").split(", ") if text
    ]


def plain_default(parameter):
    is_plain = parameter.default is None or isinstance(parameter.default, bool | int | float | str)
    return parameter.default if is_plain or parameter.default is parameter.empty else ...


def hooks():
    for name, hook in vars(hookspecs).items():
        if name.startswith("modelbuild_"):
            yield f"hook {name}"
            yield from (f"hook {name}({argument})" for argument in inspect.signature(hook).parameters)


def stages():
    for point in entry_points(group="modelbuild"):
        point.load()
    classes = [Stage]
    for cls in classes:
        classes += cls.__subclasses__()
        if not isinstance(getattr(cls, "name", None), str):
            continue
        yield f"stage {cls.name}"
        yield from (
            f"format {name}" for name in (cls.consumes, cls.produces) if name and isinstance(name, str)
        )
        yield from (f"source format {name}" for name in getattr(cls, "formats", ()))
        if not isinstance(cls.repairs, property):
            yield from (f"repair {name}" for name in cls.repairs)


def keys():
    """Each key of BUILD.yaml, and its default."""
    offered = json.loads(output_of("plugins", "--json"))
    places = [("", offered["target_keys"]), ("workspace.", offered["workspace_keys"])]
    for backend in offered["backends"]:
        yield f"backend {backend['name']}"
        places.append((f"({backend['name']}) options.", backend["options"]))
    for stage in offered["importers"]:
        places += [(f"({format}) source.", stage["options"]) for format in stage["formats"]]
    for prefix, options in places:
        for option in options:
            yield f"key {prefix}{option['name']}"
            if option["default"] is not None:
                yield f"key {prefix}{option['name']} = {json.dumps(option['default'])} by default"
            if ", " in option["type"]:
                choices = option["type"].removeprefix("list of ").partition(" or ")[0].split(", ")
                yield from (f"key {prefix}{option['name']} may be {choice}" for choice in choices)


def flags():
    overview = output_of("--help")
    commands = re.findall(r"^  (\w+)  ", overview.partition("\ncommands")[2].partition("\n\n")[0], re.M)
    for command in ["", *commands]:
        text = output_of(command, "--help") if command else overview
        yield f"command build {command}".strip()
        for line in re.findall(r"^  (-.*?)(?:  |$)", text, re.M):
            for flag in re.findall(r"(?:^|, )(--?[\w-]+)", line):
                yield " ".join(filter(None, ("flag build", command, flag)))


def packaging():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    yield from (f"installs {re.split('[<>=;]', requirement)[0]}" for requirement in project["dependencies"])
    yield from (f"extra {name}" for name in project["optional-dependencies"])
    yield from (f"script {name}" for name in project["scripts"])


def output_of(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "modelbuild", *arguments, "--cache-dir", folder]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    print(json.dumps(public()))
