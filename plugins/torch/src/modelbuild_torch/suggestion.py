"""For `build init`: finding the code that weights are for. It is parsed, and never run."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from modelbuild_torch.errors import needs_module


def find_module(weights: Path) -> tuple[str, tuple[str, ...]]:
    """`file.py:name` for the last model that a file beside the weights defines, and its inputs' names."""
    for file in sorted(weights.parent.glob("*.py")):
        try:
            definitions = ast.parse(file.read_bytes()).body
        except (SyntaxError, ValueError):
            continue
        if models := list(_models(definitions)):
            name, inputs = models[-1]
            return f"{Path(os.path.relpath(file)).as_posix()}:{name}", inputs
    raise needs_module()


def _models(definitions: list[ast.stmt]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Classes with a `forward`, and functions that return one of them, which need no argument."""
    known: dict[str, tuple[str, ...]] = {"Sequential": ("input",)}
    for definition in definitions:
        if isinstance(definition, ast.ClassDef):
            methods = {each.name: each for each in definition.body if isinstance(each, ast.FunctionDef)}
            if "forward" in methods:
                known[definition.name] = _required(methods["forward"])[1:]
                if "__init__" not in methods or not _required(methods["__init__"])[1:]:
                    yield definition.name, known[definition.name]
        elif isinstance(definition, ast.FunctionDef) and not _required(definition):
            calls = (
                ast.unparse(node.func).rpartition(".")[2]
                for node in ast.walk(definition)
                if isinstance(node, ast.Call)
            )
            made = next((name for name in calls if name in known), None)
            if made and isinstance(definition.body[-1], ast.Return):
                yield definition.name, known[made]


def _required(function: ast.FunctionDef) -> tuple[str, ...]:
    names = [argument.arg for argument in function.args.args]
    return tuple(names[: len(names) - len(function.args.defaults)])
