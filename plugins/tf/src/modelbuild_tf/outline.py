"""What `build inspect` shows of a file that cannot be imported without keys from a BUILD.yaml."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from modelbuild_tf.graph.sessions import all_nodes
from modelbuild_tf.options import GRAPH_DEF, KERAS
from modelbuild_tf.sources import graph_def, saved_model
from modelbuild_tf.sources.keras.file import KerasFile


def outline(path: Path, format: str) -> dict[str, Any]:
    if format == KERAS:
        file = KerasFile.read(path)
        layers = Counter(layer["class_name"] for layer in file.layers())
        return {"ops": layers, "details": {"keras_version": file.version, "class": file.config["class_name"]}}
    if format == GRAPH_DEF:
        graph = graph_def.parse_graph_def(path.read_bytes(), path)
        placeholders = [node.name for node in graph.node if node.op == "Placeholder"]
        details = {"placeholders": placeholders, "likely_outputs": graph_def.likely_outputs(graph)}
        return {"ops": _ops(graph), "details": details}
    meta_graphs = saved_model.read(path).meta_graphs
    return {
        "ops": sum((_ops(each.graph_def) for each in meta_graphs), Counter()),
        "details": {
            f"tags [{', '.join(sorted(each.meta_info_def.tags))}]": _signatures(each) for each in meta_graphs
        },
    }


def _ops(graph: Any) -> Counter[str]:
    return Counter(node.op for node in all_nodes(graph))


def _signatures(meta_graph: Any) -> list[str]:
    return [
        f"{name}({', '.join(sorted(signature.inputs))}) -> ({', '.join(sorted(signature.outputs))})"
        for name, signature in sorted(meta_graph.signature_def.items())
        if not name.startswith("__")
    ] or ["no signature"]
