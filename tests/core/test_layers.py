"""The core reads from the bottom up: no module imports from a layer above its own, or in a circle."""

import ast
import graphlib
from pathlib import Path

import modelbuild

LAYERS = [
    "base", "api", "summary", "store", "shortcut", "tracker", "plugins", "load", "plan", "workers", "engine",
    "run", "reference", "scaffold", "cli", "__main__", "client", "testing",
]  # fmt: skip
ROOT = Path(modelbuild.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
    for path in ROOT.rglob("*.py")
    if path != ROOT / "__init__.py"
}


def imports(tree):
    """Also those inside functions, and those for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "modelbuild":
            for alias in node.names:
                name = f"{node.module}.{alias.name}".removeprefix("modelbuild.")
                yield name if name in MODULES else name.rpartition(".")[0] or f"the API's {name}"


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_no_module_imports_from_above():
    pairs = [(name, imported) for name, tree in MODULES.items() for imported in imports(tree)]
    assert len(pairs) > 100
    assert [(name, imported) for name, imported in pairs if layer(imported) > layer(name)] == []


def test_no_imports_form_a_circle():
    graph = {name: set(imports(tree)) for name, tree in MODULES.items()}
    # A converter is given the plan that it joins. That import is for an annotation only.
    graph["api.stages"].remove("api.planning")
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)
