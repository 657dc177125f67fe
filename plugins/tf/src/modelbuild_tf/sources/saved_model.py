"""SavedModels of TensorFlow 1 and 2, read as graphs: no Python object is rebuilt."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import Repairs
from modelbuild_tf import op_defs
from modelbuild_tf.diagnosis import damaged, refuse_placeholder
from modelbuild_tf.graph.reading import split_tensor_name
from modelbuild_tf.graph.sessions import ancestors
from modelbuild_tf.options import GRAPH_DEF, SourceOptions
from modelbuild_tf.private import AssetFileDef, SavedModel, find_op_def
from modelbuild_tf.recognition import SAVED_MODEL_FILES, recognise
from modelbuild_tf.repairs.unset_weights import UnsetWeights
from modelbuild_tf.sources.exported_functions import exported_function_names, load_exported_functions
from modelbuild_tf.sources.graph_def import output_types
from modelbuild_tf.sources.protos import parse_proto, read_locations
from modelbuild_tf.sources.selection import require_known
from modelbuild_tf.sources.session import SessionSource, Startup
from modelbuild_tf.sources.source import Entry, Input, Source

INIT_SIGNATURE = "__saved_model_init_op"
DEBUG_INFO = "debug/saved_model_debug_info.pb"
CHECKPOINT = "variables/variables"


def load(path: Path, options: SourceOptions, repairs: Repairs) -> Source:
    meta_graph = read_meta_graph(path, options.tags)
    # A SavedModel carries the definitions of its ops, custom ones included.
    op_defs.register(
        str(op) for op in meta_graph.meta_info_def.stripped_op_list.op if not find_op_def(op.name)
    )
    signatures = sorted(name for name in meta_graph.signature_def if not name.startswith("__"))
    functions = exported_function_names(meta_graph)
    require_known("signature", options.signatures, signatures, "source.signatures")
    require_known("exported name", options.exported_names, signatures + functions, "source.exported_names")
    names = list(dict.fromkeys([*options.signatures, *options.exported_names])) or signatures
    if not names and len(functions) != 1:
        raise BuildError(
            "the SavedModel has no signature",
            hint=f"choose functions with `source.exported_names: [{', '.join(functions)}]`"
            if functions
            else "save it again with `signatures=`",
            code="no_signature",
            key="source",
        )
    if names and set(names) <= set(signatures):
        source: Source = _load_signatures(path, meta_graph, names, repairs)
    else:
        if (restore := _restore(path, meta_graph)) and restore[0].fault:
            raise restore[0].fault
        source = load_exported_functions(path, meta_graph, names or functions)
    source.details = replace(source.details, tags=tuple(sorted(meta_graph.meta_info_def.tags)))
    source.assets = list(_asset_feeds(path, meta_graph).values())
    return source


def read_meta_graph(path: Path, tags: Sequence[str] = ()) -> Any:
    return _choose_meta_graph(read(path).meta_graphs, tags)


def read(path: Path) -> SavedModel:
    file = next((path / name for name in SAVED_MODEL_FILES if (path / name).is_file()), None)
    if file is None:
        raise damaged(path, "it is no folder with a saved_model.pb")
    refuse_placeholder(file)
    if recognise(file) == GRAPH_DEF:
        raise BuildError(
            f"{file} is a GraphDef in spite of its name, so {path} is no SavedModel",
            hint="name that file as the source",
            code="wrong_folder",
            key="source",
        )
    saved_model = parse_proto(file.read_bytes(), SavedModel(), file, is_text=file.suffix == ".pbtxt")
    if not any(meta_graph.graph_def.node for meta_graph in saved_model.meta_graphs):
        raise damaged(file, "it holds no graph")
    return saved_model


def _choose_meta_graph(meta_graphs: Sequence[Any], tags: Sequence[str]) -> Any:
    by_tags = {frozenset(meta_graph.meta_info_def.tags): meta_graph for meta_graph in meta_graphs}
    if not tags and len(meta_graphs) == 1:
        return meta_graphs[0]
    tags = tags or ["serve"]
    if (found := by_tags.get(frozenset(tags))) is not None:
        return found
    choices = ["[" + ", ".join(sorted(tag_set)) + "]" for tag_set in by_tags]
    raise BuildError(
        f"the SavedModel has no MetaGraph tagged [{', '.join(tags)}]; it has {' and '.join(choices)}",
        hint=f"set `source.tags: {choices[0]}`",
        code="unknown_tag",
        key="source.tags",
    )


def _load_signatures(path: Path, meta_graph: Any, names: Sequence[str], repairs: Repairs) -> SessionSource:
    graph_def = meta_graph.graph_def
    entries = [_entry(name, meta_graph.signature_def[name], graph_def) for name in names]
    restore = _restore(path, meta_graph)
    feeds = _asset_feeds(path, meta_graph)
    startup = [*restore, *(Startup(target, feeds) for target in _initializers(meta_graph))]
    used = ancestors(graph_def, (tensor for entry in entries for tensor in entry.outputs.values()))
    repairs.apply(UnsetWeights(used, ancestors(graph_def, (step.target for step in startup))), graph_def)
    locations = read_locations(path / DEBUG_INFO) if (path / DEBUG_INFO).is_file() else {}
    return SessionSource(entries, graph_def, startup, locations)


def _entry(name: str, signature: Any, graph_def: tf.compat.v1.GraphDef) -> Entry:
    if not signature.outputs:
        raise BuildError(
            f"the signature `{name}` returns nothing, so the SavedModel does not say what it runs",
            hint="make it return a tensor, or leave it out of `source.signatures`",
            code="unsupported_signature",
            key="source",
        )
    for key, info in (*signature.inputs.items(), *signature.outputs.items()):
        if not info.name:
            raise BuildError(
                f"`{key}` of the signature `{name}` is a sparse or ragged tensor",
                hint="save a signature with dense tensors, or leave this one out of `source.signatures`",
                code="unsupported_signature",
            )
    inputs = {key: _input(info, graph_def) for key, info in sorted(signature.inputs.items())}
    return Entry(name, inputs, {key: info.name for key, info in sorted(signature.outputs.items())})


def _input(info: Any, graph_def: tf.compat.v1.GraphDef) -> Input:
    """The graph is believed before the signature, which was written by hand in TensorFlow 1.0's time."""
    dtype = tf.as_dtype(info.dtype).base_dtype if info.dtype else tf.float32
    stated = tf.TensorShape(info.tensor_shape if info.HasField("tensor_shape") else None)
    producer, port = split_tensor_name(info.name)
    if (node := next((node for node in graph_def.node if node.name == producer), None)) is None:
        return Input(info.name, dtype, stated)
    dtypes, shape = output_types(node, port, graph_def.versions.producer)
    return Input(
        info.name,
        dtypes[port] if port < len(dtypes) else dtype,
        stated if stated.rank is not None and stated.is_compatible_with(shape) else shape,
    )


def _restore(path: Path, meta_graph: Any) -> list[Startup]:
    saver = meta_graph.saver_def
    if not saver.restore_op_name:
        return []
    for file in sorted(path.glob(f"{CHECKPOINT}.*")):
        refuse_placeholder(file, may_be_empty=file.suffix != ".index")
    fault = None
    if not (path / f"{CHECKPOINT}.index").is_file() or not any(path.glob(f"{CHECKPOINT}.data-*")):
        fault = BuildError(
            f"{path} lacks the files of its `variables/` folder, which hold the weights",
            hint="copy the whole SavedModel: saved_model.pb, variables/ and assets/",
            code="missing_variables",
            key="source",
        )
    return [Startup(saver.restore_op_name, {saver.filename_tensor_name: str(path / CHECKPOINT)}, fault)]


def _initializers(meta_graph: Any) -> list[str]:
    if INIT_SIGNATURE in meta_graph.signature_def:
        return [meta_graph.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name]
    for key in ("saved_model_main_op", "legacy_init_op", "table_initializer"):
        if key in meta_graph.collection_def:
            return list(meta_graph.collection_def[key].node_list.value)
    return []


def _asset_feeds(path: Path, meta_graph: Any) -> dict[str, bytes]:
    assets = list(meta_graph.asset_file_def)
    if not assets and "saved_model_assets" in meta_graph.collection_def:
        packed = meta_graph.collection_def["saved_model_assets"].any_list.value
        assets = [AssetFileDef.FromString(entry.value) for entry in packed]
    files = {asset.tensor_info.name: path / "assets" / Path(asset.filename).name for asset in assets}
    for file in filter(Path.is_file, files.values()):
        refuse_placeholder(file, may_be_empty=True)
    return {tensor: os.fsencode(file) for tensor, file in files.items()}
