"""The stage graph. Adding a stage that is already there, with the same inputs, gives the same node."""

from __future__ import annotations

import dataclasses
import enum
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from modelbuild.api.errors import UsageError
from modelbuild.api.options import File, PythonFile, Secret, Variable
from modelbuild.api.stages import Stage
from modelbuild.load.references import Reference
from modelbuild.plugins.scripts import Script, snapshot_script
from modelbuild.tracker import Snapshot, Tracker


@dataclass(eq=False)
class StageNode:
    stage: Stage
    #: Those that it was planned with, then the files in its fields.
    inputs: dict[str, StageOutput | Snapshot]
    #: The stage's fields as JSON data, with the name of an input in place of each file.
    options: dict[str, Any] = field(default_factory=dict)
    #: Each file in its fields: the input that holds it, and the same file relative to that input.
    files: dict[File | PythonFile, tuple[str, File | PythonFile]] = field(default_factory=dict)
    #: Inputs that belong inside another: its name, and their path in it.
    nested: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: Top-level modules of the code that takes part.
    modules: frozenset[str] = frozenset()
    #: Those of them that a user's Python imports.
    user_imports: frozenset[str] = frozenset()
    #: The variables and tools that its fields name.
    variables: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    disabled_repairs: tuple[str, ...] = ()
    always_run: bool = False
    labels: list[str] = field(default_factory=list)

    @property
    def format(self) -> str:
        return self.stage.produces or self.stage.consumes

    @property
    def dependencies(self) -> list[StageNode]:
        return list(
            dict.fromkeys(edge.node for edge in self.inputs.values() if isinstance(edge, StageOutput))
        )

    @property
    def snapshots(self) -> list[Snapshot]:
        return [source for source in self.inputs.values() if isinstance(source, Snapshot)]


@dataclass(frozen=True)
class StageOutput:
    """A node's output, or one path in it. This is the API's `Output`."""

    node: StageNode
    path: str = ""

    @property
    def stage(self) -> Stage:
        return self.node.stage

    @property
    def format(self) -> str:
        return self.node.format

    def select(self, path: str) -> StageOutput:
        return StageOutput(self.node, f"{self.path}/{path}".strip("/"))


@dataclass(frozen=True)
class GeneratedFile(File):
    """Another target's output. `path` is where it will be published."""

    #: Where a user's script finds it, among the user's own files.
    place: Path
    reference: Reference
    output: StageOutput


@dataclass(frozen=True)
class PartOfFolder(File):
    names: tuple[str, ...]


class Graph:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._nodes: dict[object, StageNode] = {}
        self._snapshots: dict[File, Snapshot] = {}
        self._scripts: dict[PythonFile, Script] = {}

    def snapshot(self, file: File) -> Snapshot:
        if file not in self._snapshots:
            path = file.path.absolute()
            if isinstance(file, PartOfFolder):
                snapshot = self._snapshots[file] = Snapshot(
                    path, stamps={str(path): self._tracker.stamp(str(path))}
                )
                for name in file.names:
                    self._tracker.extend(snapshot, f"{path}/{name}", name)
            else:
                self._snapshots[file] = self._tracker.snapshot(path)
        return self._snapshots[file]

    def content(self, file: File) -> StageOutput | Snapshot:
        return file.output if isinstance(file, GeneratedFile) else self.snapshot(file)

    def script(self, file: PythonFile) -> Script:
        if file not in self._scripts:
            placed: dict[File, File] = {
                each: File(each.place) for each in file.data if isinstance(each, GeneratedFile)
            }
            as_placed = dataclasses.replace(file, data=tuple(placed.get(each, each) for each in file.data))
            self._scripts[file] = snapshot_script(self._tracker, as_placed, list(placed.values()))
        return self._scripts[file]

    def add(
        self, stage: Stage, given: Mapping[str, Any], disabled_repairs: Collection[str] = ()
    ) -> StageNode:
        inputs: dict[str, StageOutput | Snapshot] = {
            name: self.content(source) if isinstance(source, File) else source
            for name, source in given.items()
            if source is not None
        }
        fields = _Fields(self, stage)
        inputs.update(fields.inputs)
        disabled = tuple(sorted(set(disabled_repairs) & set(stage.repairs)))
        identity = (type(stage), json.dumps(fields.options), tuple(inputs.items()), disabled)
        if identity not in self._nodes:
            self._nodes[identity] = StageNode(
                stage,
                inputs,
                fields.options,
                fields.files,
                fields.nested,
                frozenset(fields.modules | fields.user_imports),
                frozenset(fields.user_imports),
                tuple(sorted(fields.variables)),
                tuple(sorted(fields.tools)),
                disabled,
            )
        return self._nodes[identity]


class _Fields:
    """One walk over a stage's fields, which finds its options, its files and its code."""

    def __init__(self, graph: Graph, stage: Stage) -> None:
        self._graph = graph
        self._stage = stage
        self.inputs: dict[str, StageOutput | Snapshot] = {}
        self.nested: dict[str, tuple[str, str]] = {}
        self.variables: set[str] = set()
        self.tools: set[str] = set()
        self.user_imports: set[str] = set()
        self.files: dict[File | PythonFile, tuple[str, File | PythonFile]] = {}
        self.modules: set[str] = set()
        self.options = self._dataclass(stage, "")

    def _data(self, value: Any, path: str) -> Any:
        if isinstance(value, enum.Enum):
            return self._data(value.value, path)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, File | PythonFile):
            return self._file(value, path)
        if isinstance(value, Secret):
            return "<secret>"
        if isinstance(value, Variable):
            self.variables.add(value.name)
            return value.name
        if isinstance(value, tuple | list):
            return [self._data(item, f"{path}.{index}") for index, item in enumerate(value)]
        if isinstance(value, Mapping):
            return {str(key): self._data(item, f"{path}.{key}") for key, item in value.items()}
        if isinstance(value, set | frozenset):
            return sorted((self._data(item, path) for item in value), key=repr)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {"<type>": type(value).__qualname__, **self._dataclass(value, f"{path}.")}
        raise UsageError(
            f"{self._stage.name}: `{path}` holds a {type(value).__name__}, which cannot be part of a key",
            hint="use File for a path" if isinstance(value, PurePath) else "use plain data or a dataclass",
            code="plugin_fault",
        )

    def _dataclass(self, value: Any, prefix: str) -> dict[str, Any]:
        self.modules.update(base.__module__.partition(".")[0] for base in type(value).__mro__[:-1])
        return {
            f.name: self._data(getattr(value, f.name), prefix + f.name) for f in dataclasses.fields(value)
        }

    def _file(self, file: File | PythonFile, path: str) -> str:
        if file not in self.files:
            name = f"option {path}"
            if isinstance(file, File):
                self.inputs[name], self.files[file] = self._graph.content(file), (name, File(Path()))
            else:
                self._add_script(file, name)
        name, relative = self.files[file]
        if isinstance(relative, File):
            return f"<{name}>"
        folders = ",".join(folder.as_posix() for folder in relative.import_folders if relative.data)
        declared = " ".join((folders, *relative.env, *relative.tools))
        return f"<{name}>/{relative.path.as_posix()}:{relative.attribute or ''} {declared}".strip(": ")

    def _add_script(self, file: PythonFile, name: str) -> None:
        script = self._graph.script(file)
        self.inputs[name], self.files[file] = script.snapshot, (name, script.relative)
        self.user_imports |= script.outside_imports
        self.variables.update(file.env)
        self.tools.update(file.tools)
        for data, relative in zip(file.data, script.relative.data, strict=True):
            if isinstance(data, GeneratedFile):
                inner = f"{name} at {relative.path}"
                self.inputs[inner], self.nested[inner] = data.output, (name, relative.path.as_posix())
