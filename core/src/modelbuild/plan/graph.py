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
from modelbuild.api.options import File, PythonFile
from modelbuild.api.stages import Stage
from modelbuild.plugins.scripts import Script, snapshot_script
from modelbuild.tracker import Snapshot, Tracker


@dataclass(eq=False)
class StageNode:
    stage: Stage
    #: The stage's fields as JSON data, with the name of an input in place of each file.
    options: dict[str, Any]
    #: Those that it was planned with, then the files in its fields.
    inputs: dict[str, StageOutput | Snapshot]
    #: Each file in its fields: the input that holds it, and the same file relative to that input.
    files: dict[File | PythonFile, tuple[str, File | PythonFile]]
    #: Top-level modules of the code that takes part.
    modules: frozenset[str]
    disabled_repairs: tuple[str, ...]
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


class Graph:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._nodes: dict[object, StageNode] = {}
        self._snapshots: dict[Path, Snapshot] = {}
        self._scripts: dict[PythonFile, Script] = {}

    def snapshot(self, file: File) -> Snapshot:
        if file.path not in self._snapshots:
            self._snapshots[file.path] = self._tracker.snapshot(file.path.absolute())
        return self._snapshots[file.path]

    def script(self, file: PythonFile) -> Script:
        if file not in self._scripts:
            self._scripts[file] = snapshot_script(self._tracker, file)
        return self._scripts[file]

    def add(
        self, stage: Stage, given: Mapping[str, Any], disabled_repairs: Collection[str] = ()
    ) -> StageNode:
        inputs: dict[str, StageOutput | Snapshot] = {
            name: self.snapshot(source) if isinstance(source, File) else source
            for name, source in given.items()
            if source is not None
        }
        fields = _Fields(self, stage)
        inputs.update(fields.inputs)
        disabled = tuple(sorted(set(disabled_repairs) & set(stage.repairs)))
        identity = (type(stage), json.dumps(fields.options), tuple(inputs.items()), disabled)
        if identity not in self._nodes:
            modules = frozenset(fields.modules)
            self._nodes[identity] = StageNode(stage, fields.options, inputs, fields.files, modules, disabled)
        return self._nodes[identity]


class _Fields:
    """One walk over a stage's fields, which finds its options, its files and its code."""

    def __init__(self, graph: Graph, stage: Stage) -> None:
        self._graph = graph
        self._stage = stage
        self.inputs: dict[str, Snapshot] = {}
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
                self.inputs[name], self.files[file] = self._graph.snapshot(file), (name, File(Path()))
            else:
                script = self._graph.script(file)
                self.inputs[name], self.files[file] = script.snapshot, (name, script.relative)
                self.modules |= script.outside_imports
        name, relative = self.files[file]
        if isinstance(relative, File):
            return f"<{name}>"
        folders = ",".join(folder.as_posix() for folder in relative.import_folders if relative.data)
        return f"<{name}>/{relative.path.as_posix()}:{relative.attribute or ''} {folders}".strip(": ")
