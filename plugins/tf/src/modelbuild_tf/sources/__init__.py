"""Loading each kind of source as it is. Both the import and the reference run start here."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from modelbuild import BuildError, File
from modelbuild_formats import Repairs, decode_text
from modelbuild_tf import op_defs
from modelbuild_tf.diagnosis import diagnose
from modelbuild_tf.options import GRAPH_DEF, KERAS, MLIR, SAVED_MODEL, SourceOptions
from modelbuild_tf.recognition import recognise
from modelbuild_tf.sources.selection import select
from modelbuild_tf.sources.source import Source

_LOADERS = {SAVED_MODEL: "saved_model", GRAPH_DEF: "graph_def", KERAS: "keras.signature", MLIR: "mlir.module"}


def load_source(path: Path, options: SourceOptions, repairs: Repairs, unroll: bool = False) -> Source:
    found = recognise(path)
    if found is None and (fault := diagnose(path)):
        raise fault
    if (format := options.format or found) is None or found not in (None, format):
        raise BuildError(
            f"{path} is {found or 'no model that TensorFlow reads'}, not {format or 'a source'}",
            hint="remove `source.format`, or name another file",
            code="unsupported_format",
            key="source.format",
        )
    options.check_keys(format)
    op_defs.register(
        decode_text(entry.path.read_bytes()) if isinstance(entry, File) else entry
        for entry in options.op_defs
    )
    load = import_module(f"{__name__}.{_LOADERS[format]}").load
    source: Source = load(path, options, repairs, unroll) if format == KERAS else load(path, options, repairs)
    source.entries = select(source.entries, options)
    return source
