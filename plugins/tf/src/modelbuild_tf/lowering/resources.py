"""Variables, tables and asset files give up their contents, so that nothing is left to load."""

from __future__ import annotations

import hashlib
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_tf.graph import Node, Value, constant
from modelbuild_tf.graph.ops import TABLES, through_identities
from modelbuild_tf.lowering.freezing import freeze_reads, written_variables
from modelbuild_tf.program import Program
from modelbuild_tf.sources.source import INPUT_VARIABLE, Source

#: Of a protobuf, and so of a graph with its constants. A TFLite flatbuffer has the same.
SIZE_LIMIT = 2**31
# These live for one call, and have nothing saved.
_TEMPORARY = ("TensorArray", "Stack", "Anonymous")


def shared_name(resource: Node) -> str:
    return str(resource.attrs["shared_name"].s.decode() or resource.name)


def embed_resources(program: Program, source: Source) -> None:
    resources = [node for node in program.nodes() if _is_saved_resource(node)]
    refuse_too_large(sum(_bytes(node) for node in resources if node.op == "VarHandleOp"))
    # A constant that repeats one number is small in a graph, but not in an artifact.
    refuse_too_large(
        max(sum(_bytes(n) for n in set(graph.walk()) if n.op == "Const") for graph in program.graphs)
    )
    written = set().union(*map(written_variables, program.graphs))
    saved = source.saved_values(resources)
    constants = {}
    for node in resources:
        if node.op in TABLES:
            keys, values = saved.pop(node)
            program.initializers.append(_fill_table(node, keys, values, len(program.initializers)))
        elif node in written:
            node.name = shared_name(node)
            node.set(shared_name=node.name, container="", debug_name="")
            (program.state[node],) = saved.pop(node)
        else:
            constants[node] = constant(shared_name(node), saved.pop(node)[0], _special_dtype(node))
    for graph in program.graphs:
        freeze_reads(graph, constants)


def embed_assets(program: Program, source: Source) -> None:
    """Run this once the paths are constants, and unused nodes are gone."""

    def asset(node: Node) -> Path | None:
        is_scalar = node.op == "Const" and node.output.dtype == tf.string and node.array.shape == ()
        return (
            Path(os.fsdecode(node.array.item())) if is_scalar and node.array.item() in source.assets else None
        )

    for node in program.nodes() if source.assets else ():
        paths = [path for value in node.inputs if (path := asset(through_identities(value).node))]
        if paths and node.op == "ReadFile" and paths[0].is_file():
            node.forward(constant(node.name, paths[0].read_bytes()).output)
        elif paths:
            raise BuildError(
                f"node `{node.name}` ({node.op}) needs the file assets/{paths[0].name} on every call",
                hint="check that the file exists; only tables and ReadFile can take their data from an asset",
                code="unsupported_resource",
            )


def refuse_too_large(size: int) -> None:
    if size >= SIZE_LIMIT:
        raise BuildError(
            f"the model's weights take {size / 2**30:.1f} GiB, over the 2 GB limit of one model file",
            hint="split the model with `source.signatures` or `source.outputs`, or make it smaller",
            code="model_too_large",
            key="source",
        )


def _is_saved_resource(node: Node) -> bool:
    if node.op == "VarHandleOp":
        return not shared_name(node).startswith(INPUT_VARIABLE)
    return "shared_name" in node.attrs and node.op != "BatchFunction" and not node.op.startswith(_TEMPORARY)


def _bytes(node: Node) -> int:
    shape = node.attrs["value"].tensor.tensor_shape if node.op == "Const" else node.attrs["shape"].shape
    return int(math.prod(max(dim.size, 0) for dim in shape.dim) * tf.as_dtype(node.attrs["dtype"].type).size)


def _special_dtype(variable: Node) -> tf.DType | None:
    """The type of a variable, where its NumPy value would not tell."""
    dtype = tf.as_dtype(variable.attrs["dtype"].type)
    return dtype if dtype.is_quantized or dtype == tf.string else None


def _fill_table(table: Node, keys: NDArray[Any], values: NDArray[Any], index: int) -> Node:
    # A dense table gives and takes its buckets, whose order matters. Others have no order of their own.
    is_dense = table.op == "MutableDenseHashTableV2"
    order = slice(None) if is_dense else np.argsort(keys)
    dtypes = [tf.as_dtype(table.attrs[name].type) for name in ("key_dtype", "value_dtype")]
    parts = [
        constant(f"table_{index}/{name}", array[order], dtype)
        for name, array, dtype in zip(("keys", "values"), (keys, values), dtypes, strict=True)
    ]
    # Tables of one name are one table, even across models in a process; so the name covers the content.
    digest = hashlib.sha256(b"".join(part.attrs["value"].SerializeToString() for part in parts)).hexdigest()
    table.name = f"table_{index}"
    table.set(shared_name=f"{table.name}_{digest[:16]}", container="", use_node_name_sharing=False)
    inputs = [table.output, *(_as_buckets(part) if is_dense else part.output for part in parts)]
    return Node.make(f"{table.name}/fill", "LookupTableImportV2", inputs, Tin=dtypes[0], Tout=dtypes[1])


def _as_buckets(saved: Node) -> Value:
    """The table writes to the very tensor that it is given, whose rank shape inference must not see."""
    dtype = saved.output.dtype
    hidden = Node.make(
        f"{saved.name}/any_rank",
        "PlaceholderWithDefault",
        [saved.output],
        dtype=dtype,
        shape=tf.TensorShape(None),
    )
    return Node.make(f"{saved.name}/copy", "DeepCopy", [hidden.output], T=dtype).output
