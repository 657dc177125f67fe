"""A frozen model as one graph for each function that the runtime calls: signatures and initializers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import Interface
from modelbuild_mlrt import bundle
from modelbuild_mlrt.tf_internals import has_kernel
from modelbuild_tf.toolkit import FrozenModel, Graph, GraphReader, Node, constant, freeze

_PYTHON_CALLS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def load_entries(folder: Path) -> tuple[Interface, dict[str, Graph]]:
    model = freeze(folder)
    reader = GraphReader(model.graph_def)
    entries = {}
    for name, signature in model.signatures.items():
        if name in bundle.INITIALIZERS:
            raise BuildError(f"the name of the signature `{name}` is reserved", hint="rename the signature")
        feeds, fetches = [*signature.feeds.values()], [*signature.fetches.values()]
        entries[name] = read_graph(reader, feeds, fetches, signature.targets)
    fills = reader.read({}, [], model.initializers).effects
    fixed = [fill for fill in fills if fill.inputs[0].node.op == "HashTableV2"]
    # A table that calls can write is state, like a variable.
    state = [*_assign_saved_values(model, reader), *(fill for fill in fills if fill not in fixed)]
    for name, effects in ((bundle.INITIALIZE_VARIABLES, state), (bundle.INITIALIZE_TABLES, fixed)):
        if effects:
            entries[name] = Graph([], [], effects)
    _require_kernels([node for graph in entries.values() for node in graph.walk()])
    return model.interface, entries


def read_graph(
    reader: GraphReader, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
) -> Graph:
    """The graph whose arguments are the Placeholders that give `feeds`."""
    graph = reader.read({}, [*feeds, *fetches], targets)
    return Graph(
        [value.node for value in graph.results[: len(feeds)]], graph.results[len(feeds) :], graph.effects
    )


def _assign_saved_values(model: FrozenModel, reader: GraphReader) -> list[Node]:
    handles = reader.read({}, [variable.node for variable in model.variables], []).results
    assignments = []
    for variable, handle in zip(model.variables, handles, strict=True):
        dtype = tf.as_dtype(handle.node.attrs["dtype"].type)
        value = constant(f"{variable.node}/saved_value", variable.value, dtype).output
        assignments.append(
            Node.make(f"{variable.node}/initialize", "AssignVariableOp", [handle, value], dtype=dtype)
        )
    return assignments


def _require_kernels(nodes: list[Node]) -> None:
    missing = {node.op: node.name for node in nodes if node.op in _PYTHON_CALLS or not has_kernel(node.op)}
    if missing:
        ops = ", ".join(f"{op} (node `{node}`)" for op, node in sorted(missing.items()))
        raise BuildError(
            f"a bundle runs on TensorFlow's own kernels, and there is none for {ops}",
            hint="compute it with TensorFlow's ops, or choose `source.outputs` before it",
            code="unsupported_op",
        )
