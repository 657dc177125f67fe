"""The `source` keys that `build init` writes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import tensorflow as tf

from modelbuild_formats import Repairs
from modelbuild_tf.graph.sessions import all_nodes, pruned
from modelbuild_tf.options import SourceOptions
from modelbuild_tf.recognition import EXAMPLE_PARSERS
from modelbuild_tf.sources import graph_def, saved_model
from modelbuild_tf.sources.source import Input

#: The value at inference of the placeholders that training code usually has, by type and name.
_SWITCHES = [
    (tf.bool, r"train|phase", False),
    (tf.float32, r"keep", 1.0),
    (tf.float32, r"drop", 0.0),
]


def suggest_source_keys(path: Path) -> dict[str, Any]:
    return _saved_model_keys(path) if path.is_dir() else _graph_keys(path)


def _saved_model_keys(path: Path) -> dict[str, Any]:
    """Signatures that take serialized `tf.Example`s are for servers, and no device runs them."""
    meta_graph = saved_model.read_meta_graph(path)
    names = sorted(name for name in meta_graph.signature_def if not name.startswith("__"))
    kept = [
        name for name in names if not _parses_examples(meta_graph.graph_def, meta_graph.signature_def[name])
    ]
    return {"signatures": kept} if kept and kept != names else {}


def _parses_examples(graph: tf.compat.v1.GraphDef, signature: Any) -> bool:
    if all(info.dtype != tf.string for info in signature.inputs.values()):
        return False
    nodes = all_nodes(pruned(graph, [info.name for info in signature.outputs.values()]))
    return any(re.match(EXAMPLE_PARSERS, node.op) for node in nodes)


def _graph_keys(path: Path) -> dict[str, Any]:
    outputs = graph_def.likely_outputs(graph_def.parse_graph_def(path.read_bytes(), path))
    (entry,) = graph_def.load(path, SourceOptions(outputs=tuple(outputs)), Repairs()).entries
    return {
        "inputs": {name: _input_keys(name, port) for name, port in entry.inputs.items()},
        "outputs": outputs,
    }


def _input_keys(name: str, port: Input) -> dict[str, Any]:
    for dtype, pattern, value in _SWITCHES:
        if port.dtype == dtype and not port.shape.rank and re.search(pattern, name, re.IGNORECASE):
            return {"value": value}
    if port.shape.rank is None:
        return {"shape": [], "dtype": "bool"} if port.dtype == tf.bool else {"dtype": port.dtype.name}
    return {"shape": port.shape.as_list(), "dtype": port.dtype.name}
