"""Who may import whom."""

import ast
import graphlib
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

import modelbuild


def imports(folder):
    """Each file's imports, as dotted names. Those inside functions and for type checking count too."""
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                yield from ((file, f"{node.module}.{alias.name}") for alias in node.names)


def module_name(file, package):
    return ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")


def exported(file):
    """A module's `__all__`, read without importing it."""
    assignments = (node for node in ast.parse(file.read_text()).body if isinstance(node, ast.Assign))
    lists = (node.value for node in assignments if getattr(node.targets[0], "id", None) == "__all__")
    return [name for names in lists for name in ast.literal_eval(names)]


@pytest.fixture(scope="module")
def plugins(repository):
    return [file.parent for file in repository.glob("plugins/*/src/*/__init__.py")]


def test_the_core_imports_no_plugin_and_no_model_library(repository):
    used = {name.partition(".")[0] for _, name in imports(repository / "core/src")}
    assert used - sys.stdlib_module_names == {"modelbuild", "pluggy", "yaml", "rich", "pytest"}


def test_plugins_use_only_public_names_of_the_core_and_of_each_other(repository, plugins):
    public = {f"modelbuild.{name}" for name in modelbuild.__all__}
    for package in plugins:
        for file in (package / "__init__.py", package / "toolkit.py", package / "toolkit/__init__.py"):
            if file.exists():
                module = module_name(file, package)
                public |= {module, *(f"{module}.{name}" for name in exported(file))}
    examples = [file.parent for file in repository.glob("examples/*/src/*/__init__.py")]
    private = [
        f"{file.relative_to(repository)}: {name}"
        for package in (*plugins, *examples)
        for file, name in imports(package)
        if name.startswith("modelbuild") and name.partition(".")[0] != package.name and name not in public
    ]
    assert private == []


def test_no_plugin_has_an_import_cycle(plugins):
    """Nor do plugins form one. A stage's `run` imports its work late, which hides a cycle from Python."""
    modules = {module_name(file, package) for package in plugins for file in package.rglob("*.py")}
    between_modules, between_plugins = graphlib.TopologicalSorter(), graphlib.TopologicalSorter()
    for package in plugins:
        for file, name in imports(package):
            used = name if name in modules else name.rpartition(".")[0]
            if used in modules and used != module_name(file, package):
                between_modules.add(module_name(file, package), used)
                between_plugins.add(package.name, *{used.partition(".")[0]} - {package.name})
    assert len(list(between_modules.static_order())) > 100
    assert next(between_plugins.static_order()) == "modelbuild_formats"


def test_declaring_is_cheap():
    probe = """
import sys
from importlib.metadata import entry_points
before = set(sys.modules)
points = [point.load() for point in entry_points(group="modelbuild")]
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert len(entry_points(group="modelbuild")) >= 7
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert {name for name in loaded.split() if not name.startswith("modelbuild")} == {"pluggy"}


def test_every_public_name_exists():
    assert all(getattr(modelbuild, name) for name in modelbuild.__all__)
