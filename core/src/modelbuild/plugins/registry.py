"""The plugins that loaded, what they offer, and what is wrong with the others."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pluggy

from modelbuild.api import hookspecs
from modelbuild.api.commands import Command
from modelbuild.api.errors import BuildError, UsageError, did_you_mean
from modelbuild.api.options import PythonFile
from modelbuild.api.planning import Backend
from modelbuild.api.rules import Rule
from modelbuild.api.stages import Converter, Importer, Inspector, Pass, Runner, Stage
from modelbuild.plugins import validation
from modelbuild.plugins.code import CORE, InstalledCode
from modelbuild.plugins.scripts import Script, snapshot_script
from modelbuild.tracker import Tracker

T = TypeVar("T")

#: The keys that every target may have, and those that every model may have. Plugins add to the second.
COMMON_KEYS = ("rule", "tags", "variants")
TARGET_KEYS = ("source", "backend", "options", "passes", "repairs", *COMMON_KEYS)


@dataclass
class Table(Generic[T]):
    """Things of one kind by name. A name that two plugins claim is refused to whoever asks for it."""

    kind: str
    faults: list[str]
    entries: dict[str, T] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    _clashes: dict[str, str] = field(default_factory=dict)
    _giving_way: set[str] = field(default_factory=set)

    def add(self, name: str, value: T, plugin: str, *, gives_way: bool = False) -> None:
        if gives_way and name in self.entries:
            return
        if name in self._giving_way:
            self._giving_way.remove(name)
            del self.entries[name], self.owners[name]
        if gives_way:
            self._giving_way.add(name)
        if name in self.entries:
            clash = (
                f"duplicate {self.kind} `{name}`: plugins `{self.owners[name]}` and `{plugin}` both define it"
            )
            self.faults.append(self._clashes.setdefault(name, clash))
        self.entries.setdefault(name, value)
        self.owners.setdefault(name, plugin)

    def get(self, name: str) -> T | None:
        if name not in self.entries:
            name = next((known for known in self.entries if known.casefold() == name.casefold()), name)
        if name in self._clashes:
            raise UsageError(self._clashes[name], hint="rename or remove one", code="plugin_fault")
        return self.entries.get(name)

    def require(self, name: str) -> T:
        found = self.get(name)
        if found is None:
            message = "\n".join((f"unknown {self.kind} `{name}`", *self.faults))
            code = "unknown_" + self.kind.replace(" ", "_")
            hint = did_you_mean(name, self.entries)
            if self.faults and not hint.endswith("?"):
                hint = f"if a broken plugin defines it, mend that; else {hint}"
            raise UsageError(message, hint=hint, code=code)
        return found


class Registry:
    def __init__(self, tracker: Tracker, code: InstalledCode) -> None:
        self._tracker = tracker
        self._code = code
        self.tools = code.tools
        self._manager = pluggy.PluginManager("modelbuild")
        self._manager.add_hookspecs(hookspecs)
        self.hook = self._manager.hook
        self.faults: list[str] = []
        #: Each plugin's name, and the distribution or file that it came from.
        self.origins: dict[str, str] = {}
        #: By top-level module, the workspace plugin that brought it in.
        self.scripts: dict[str, Script] = {}
        self._module_owners: dict[str, str] = {}
        self.importers: Table[type[Importer]] = Table("importer", self.faults)
        self.converters: Table[type[Converter]] = Table("converter", self.faults)
        self.passes: Table[type[Pass]] = Table("pass", self.faults)
        self.backends: Table[Backend] = Table("backend", self.faults)
        self.runners: Table[type[Runner]] = Table("runner of", self.faults)
        self.inspectors: Table[type[Inspector]] = Table("inspector of", self.faults)
        self.rules: Table[type[Rule]] = Table("rule", self.faults)
        self.commands: Table[Command] = Table("command", self.faults)
        self.target_keys: Table[Any] = Table("target key", self.faults)
        self.workspace_keys: Table[Any] = Table("workspace key", self.faults)

    def load_installed(self) -> None:
        for point in self._code.entry_points:

            def load(module: str = point.module, attribute: str = point.attribute) -> Any:
                self._code.observe(module.partition(".")[0])
                imported = importlib.import_module(module)
                return getattr(imported, attribute) if attribute else imported

            version = self._code.distributions.version(point.distribution)
            self._module_owners[point.module.partition(".")[0]] = point.name
            self._load(point.name, f"{point.distribution} {version}", load)
            if point.name in self.origins and point.module in sys.modules:
                self._code.plugin_modules.append(point.module)

    def load_file(self, file: PythonFile, origin: str) -> None:
        script = snapshot_script(self._tracker, file)
        self._tracker.record.stamps.update(script.snapshot.stamps)
        # Digested now: later the file may no longer be the code that this process planned with.
        self._tracker.tree(script.snapshot)
        before, path, prefix = set(sys.modules), list(sys.path), sys.pycache_prefix
        # No bytecode is read or left in the workspace, where it could go stale unnoticed.
        sys.pycache_prefix, wrote, sys.dont_write_bytecode = "/dev/null", sys.dont_write_bytecode, True
        try:
            for module in script.outside_imports:
                self._code.observe(module)
            self._load(file.path.stem, origin, file.load)
        finally:
            sys.path[:], sys.pycache_prefix, sys.dont_write_bytecode = path, prefix, wrote
        for name in sys.modules.keys() - before:
            if getattr(sys.modules[name], "__file__", None) in script.snapshot.files.values():
                self.scripts[name.partition(".")[0]] = script
                self._module_owners[name.partition(".")[0]] = file.path.stem

    def stages(self) -> list[type[Stage]]:
        """Those that plugins declare. Others are added only as targets are planned."""
        backends = self.backends.entries.values()
        chains = (stage for backend in backends for stage in (*backend.passes, *backend.exporters))
        tables = (self.importers, self.converters, self.passes)
        return [*(stage for table in tables for stage in table.entries.values()), *chains]

    @functools.cached_property
    def keys_of_any_target(self) -> frozenset[str]:
        """Those of models and of every rule. Ask once all plugins are loaded."""
        of_rules = (field.name for rule in self.rules.entries.values() for field in dataclasses.fields(rule))
        return frozenset((*TARGET_KEYS, *self.target_keys.entries, *of_rules))

    def owner(self, module: str) -> str | None:
        """The plugin that a module belongs to."""
        return self._module_owners.get(module.partition(".")[0])

    def blame(self, error: Exception) -> BuildError:
        """An exception that escaped from a plugin, as an error that names it. Others are raised again."""
        import traceback

        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if plugin := self.owner(frame.f_globals.get("__name__", "")):
                message = f"plugin `{plugin}` failed: {type(error).__name__}: {error}"
                hint = f"the fault is in the plugin, at {frame.f_code.co_filename}:{line}"
                return UsageError(message, hint=hint, code="plugin_fault")
        raise error

    @property
    def has_listeners(self) -> bool:
        events = (self.hook.modelbuild_stage_finished, self.hook.modelbuild_build_finished)
        return any(event.get_hookimpls() for event in events)

    def _load(self, name: str, origin: str, load: Callable[[], Any]) -> None:
        try:
            if name in self.origins:
                raise BuildError(f"duplicate name: {self.origins[name]} has it too")
            with contextlib.redirect_stdout(sys.stderr):  # Stdout is for the command's data.
                plugin = load()
                validation.check_plugin(plugin)
                offers = list(self._offers(plugin))
            self._manager.register(plugin, name)
        except (Exception, SystemExit) as error:
            self.faults.append(f"plugin `{name}` ({origin}) is broken: {validation.describe(error)}")
            return
        self.origins[name] = origin
        # Built-in plugins with this prefix came after the first release, whose users may have their names.
        gives_way = name.startswith(f"{CORE}_") and origin.startswith(f"{CORE} ")
        for table, key, value in offers:
            table.add(key, value, name, gives_way=gives_way)

    def _offers(self, plugin: Any) -> Iterable[tuple[Table[Any], str, Any]]:
        def declared(kind: str) -> Any:
            hook = getattr(plugin, f"modelbuild_{kind}", None)
            return (hook() if hook else None) or ()

        stage_tables: list[tuple[str, Table[Any], type[Any], str]] = [
            ("importers", self.importers, Importer, "__qualname__"),
            ("converters", self.converters, Converter, "name"),
            ("passes", self.passes, Pass, "name"),
            ("runners", self.runners, Runner, "consumes"),
            ("inspectors", self.inspectors, Inspector, "consumes"),
        ]
        for kind, table, base, key in stage_tables:
            for stage in declared(kind):
                validation.check_stage(stage, base)
                prefix = f"{stage.__module__}." if base is Importer else ""
                yield table, prefix + getattr(stage, key), stage
        for backend in declared("backends"):
            validation.check_backend(backend)
            yield self.backends, backend.name, backend
        for rule in declared("rules"):
            validation.check_rule(rule)
            yield self.rules, rule.name, rule
        for command in declared("commands"):
            yield self.commands, command.name, command
        for kind, table in (("target_keys", self.target_keys), ("workspace_keys", self.workspace_keys)):
            for key, annotation in dict(declared(kind)).items():
                yield table, key, annotation
