"""Sources that are a graph for a Session: SavedModels, GraphDefs and MLIR modules."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import LoadedModel, listed
from modelbuild_tf.errors import cause
from modelbuild_tf.graph import Node
from modelbuild_tf.graph.ops import REFERENCE_VARIABLES, TABLES, VARIABLES, writes_files
from modelbuild_tf.graph.reading import Locations
from modelbuild_tf.graph.sessions import (
    all_nodes,
    ancestors,
    open_session,
    producer_name,
    pruned,
    writes_state,
)
from modelbuild_tf.sources.checkpoint import read_variables
from modelbuild_tf.sources.source import Entry, Source, failed_call


@dataclass(frozen=True)
class Startup:
    """A node that loading runs, to restore variables or fill tables."""

    target: str
    feeds: Mapping[str, Any] = field(default_factory=dict)
    #: Raised in place of running it, when its files are not there.
    fault: BuildError | None = None


@dataclass
class SessionSource(Source):
    graph_def: tf.compat.v1.GraphDef
    startup: Sequence[Startup] = ()
    locations: Locations = field(default_factory=dict)

    def graph(self, entry: Entry) -> tuple[tf.compat.v1.GraphDef, Locations]:
        return self.graph_def, self.locations

    def graph_defs(self) -> list[tf.compat.v1.GraphDef]:
        return [pruned(self.graph_def, [name for entry in self.entries for name in entry.outputs.values()])]

    def saved_values(self, resources: Sequence[Node]) -> dict[Node, list[NDArray[Any]]]:
        if not resources:
            return {}
        self._refuse_other_resources(resources)
        names = [node.name for node in resources]
        steps = self._startup_for(names)
        feeds = {name: value for step in steps for name, value in step.feeds.items()}
        if values := read_variables(self.graph_def, [step.target for step in steps], feeds, resources):
            return {node: [value] for node, value in values.items()}
        return self._restored_values(resources)

    def _restored_values(self, resources: Sequence[Node]) -> dict[Node, list[NDArray[Any]]]:
        with self.start([node.name for node in resources]) as session, session.graph.as_default():
            reads = [_read(session.graph.get_operation_by_name(node.name)) for node in resources]
            try:
                values = session.run(reads)
            except (
                tf.errors.FailedPreconditionError,
                tf.errors.NotFoundError,
                tf.errors.AbortedError,
            ) as error:
                raise BuildError(
                    f"the model uses a variable or table that loading gives no value: {cause(error, 160)}",
                    hint="save it again with all its variables, and with the initializers of its tables",
                    code="missing_variables",
                ) from error
        return {
            node: [
                np.asarray(part, tensor.dtype.as_numpy_dtype)
                for part, tensor in zip(parts, read, strict=True)
            ]
            for node, parts, read in zip(resources, values, reads, strict=True)
        }

    def open(self) -> LoadedModel:
        return _SessionModel(self)

    def start(self, roots: Sequence[str]) -> tf.compat.v1.Session:
        """A session in which these nodes can run, as it is after loading."""
        steps = self._startup_for(roots)
        graph_def = pruned(self.graph_def, [*roots, *(step.target for step in steps)])
        _refuse_file_writes(graph_def, steps)
        session = open_session(graph_def)
        present = {operation.name for operation in session.graph.get_operations()}
        for step in steps:
            feeds = {name: value for name, value in step.feeds.items() if producer_name(name) in present}
            try:
                session.run(step.target, feeds)
            except tf.errors.OpError as error:
                raise BuildError(
                    f"the variables or assets are truncated, damaged or another model's: {cause(error)}",
                    hint="copy the whole folder again",
                    code="truncated_source",
                ) from error
        return session

    def _startup_for(self, roots: Iterable[str]) -> Sequence[Startup]:
        used = ancestors(self.graph_def, roots)
        if not any(node.name in used and node.op in VARIABLES | TABLES for node in self.graph_def.node):
            return ()
        for step in self.startup:
            if step.fault:
                raise step.fault
        return self.startup

    @staticmethod
    def _refuse_other_resources(resources: Sequence[Node]) -> None:
        if others := [f"{node.name} ({node.op})" for node in resources if node.op not in VARIABLES | TABLES]:
            raise BuildError(
                f"the model keeps data in {listed(others)}; only variables and hash tables can be imported",
                hint="choose `source.signatures` or `source.outputs` that do not use it",
                code="unsupported_resource",
            )


def _refuse_file_writes(graph_def: tf.compat.v1.GraphDef, steps: Sequence[Startup]) -> None:
    for node in all_nodes(pruned(graph_def, [step.target for step in steps])):
        if writes_files(node.op, node.attr):
            raise BuildError(
                f"loading the model would write a file: its initializer has `{node.name}` ({node.op})",
                hint="save the model again without that node",
                code="unsupported_op",
            )


def _read(resource: tf.Operation) -> list[tf.Tensor]:
    (handle,) = resource.outputs
    if resource.type in TABLES:
        types = {"Tkeys": resource.get_attr("key_dtype"), "Tvalues": resource.get_attr("value_dtype")}
        return list(tf.raw_ops.LookupTableExportV2(table_handle=handle, **types))
    if resource.type in REFERENCE_VARIABLES:
        return [tf.identity(handle)]
    return [tf.raw_ops.ReadVariableOp(resource=handle, dtype=resource.get_attr("dtype"))]


class _SessionModel(LoadedModel):
    def __init__(self, source: SessionSource) -> None:
        self._source = source
        self._entries = {entry.name: entry for entry in source.entries}
        self._roots = [
            name
            for entry in source.entries
            for name in (
                *(port.tensor for port in entry.inputs.values()),
                *entry.outputs.values(),
                *entry.targets,
            )
        ]
        self._session = source.start(self._roots)

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        entry = self._entries[signature]
        feeds = {entry.inputs[name].tensor: value for name, value in entry.arguments(inputs).items()}
        try:
            outputs, _ = self._session.run((dict(entry.outputs), list(entry.targets)), feeds)
        except tf.errors.OpError as error:
            raise failed_call(error) from error
        # A fetched variable shares its memory with the session, which the next call may write.
        return {name: np.array(value) for name, value in outputs.items()}

    def reset(self) -> None:
        if self._has_state:
            self._session.close()
            self._session = self._source.start(self._roots)

    @functools.cached_property
    def _has_state(self) -> bool:
        return writes_state(pruned(self._source.graph_def, self._roots))
