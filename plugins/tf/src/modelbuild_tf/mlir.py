"""TensorFlow's own MLIR parser and passes, on text."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

import tensorflow as tf

from modelbuild import BuildError
from modelbuild_tf.errors import cause

_DIAGNOSTIC = re.compile(r"^(?:-:(\d+:\d+)|.*?): error: (.*)", re.MULTILINE)


def run_pipeline(text: str, pipeline: str = "", *, name: str = "<stdin>", debug_info: bool = False) -> str:
    """Parse a module, run passes on it and print it. Errors point into the file called `name`."""
    try:
        return str(tf.mlir.experimental.run_pass_pipeline(text, pipeline, debug_info))
    except tf.errors.OpError as error:
        if pipeline:
            run_pipeline(text, name=name)  # A fault in the text is not the passes' fault.
        found = _DIAGNOSTIC.search(error.message)
        place = f"{name}:{found[1]}" if found and found[1] else name
        message = f"{place}: {found[2] if found else cause(error)}"
        if pipeline:
            raise BuildError(message, code="mlir_pass_failed") from error
        hint = "fix that line; the file must be a module in TensorFlow's MLIR dialects"
        raise BuildError(message, hint=hint, code="mlir_syntax") from error


def generic_form(text: str, pipeline: str = "", *, name: str = "<stdin>") -> str:
    """Like `run_pipeline`, but in the form that any MLIR parser reads, with each op's location."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "generic.mlir")
        options = f'print-op-generic=true print-debuginfo=true print-local-scope=true filename="{path}"'
        run_pipeline(
            text, ",".join(filter(None, [pipeline, f"snapshot-op-locations{{{options}}}"])), name=name
        )
        return path.read_text(encoding="utf-8")
