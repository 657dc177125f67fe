"""Printing a module of TensorFlow's dialects, as MLIR or inside a string attribute."""

from __future__ import annotations

import re
from pathlib import Path

from modelbuild import BuildError
from modelbuild_tf.toolkit import run_pipeline
from modelbuild_xla.jaxlib_api import ir, new_context


def print_module(text: str, source: str, *, debug_info: bool, local_scope: bool) -> str:
    # Only this pass takes printing options. A stage's current folder is its own.
    path = Path("printed.mlir")
    options = f"filename={path} print-debuginfo={debug_info} print-local-scope={local_scope}"
    run_pipeline(text, f"snapshot-op-locations{{{options}}}", name=source)
    return path.read_text(encoding="utf-8").rstrip() + "\n"


def quote(text: str) -> str:
    return f"{ir.StringAttr.get(text, new_context())}\n"


def unpack_module(text: str, source: str) -> str:
    """The module in a string attribute."""
    module = _unquote(text, source)
    try:
        run_pipeline(module, name="-")
    except BuildError as error:
        # Word for word as TensorFlow's tool has it, since FileCheck tests match it.
        place, _, cause = error.message.partition(": ")
        raise BuildError(
            f"could not parse MLIR module{place}: error: {cause}",
            hint=f"the position is inside the string in {source}; make it with -mlir-tf-mlir-to-str-attr",
            code=error.code,
        ) from error
    return module


def _unquote(text: str, source: str) -> str:
    quoted = re.sub(r"(?m)^\s*//.*", "", text).strip()
    try:
        # MLIR crashes on an empty text.
        attribute = ir.Attribute.parse(quoted, new_context()) if quoted.startswith('"') else None
    except ir.MLIRError:
        attribute = None
    if not isinstance(attribute, ir.StringAttr):
        raise BuildError(
            f"{source} is not parsable as an MLIR StringAttr",
            hint="give one string attribute in double quotes, as -mlir-tf-mlir-to-str-attr writes it",
            code="not_a_string_attribute",
        )
    return str(attribute.value_bytes.decode(errors="replace"))
