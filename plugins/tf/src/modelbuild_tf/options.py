"""The keys of `source`. Importing this is cheap."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from modelbuild import File, PythonFile, UsageError, option

SAVED_MODEL, GRAPH_DEF, KERAS, MLIR = FORMATS = ("saved_model", "graphdef", "keras", "tf_mlir")

_ONLY_FOR = {
    "tags": (SAVED_MODEL,),
    "signatures": (SAVED_MODEL, MLIR),
    "exported_names": (SAVED_MODEL, MLIR),
    "control_outputs": (GRAPH_DEF,),
    "debug_info": (GRAPH_DEF,),
    "splat_constants": (GRAPH_DEF,),
    "python": (KERAS,),
    "weights": (KERAS,),
    "lambdas": (KERAS,),
    "vocabularies": (KERAS,),
}


@dataclass(frozen=True)
class InputSpec:
    """What BUILD.yaml says of one input."""

    shorthand: ClassVar[str] = "shape"

    shape: tuple[int | None, ...] | None = option(None, "Its dimensions; null or -1 for an unknown one.")
    dtype: str | None = option(None, "Its type, such as float32, int64, bool or string.")
    value: Any = option(None, "A constant to bind it to. It is then no input of the artifact.")
    kind: Literal["parameter", "resource"] = option("parameter", "`resource`: it is passed as a variable.")

    def __post_init__(self) -> None:
        if any(size is not None and size < -1 for size in self.shape or ()):
            raise UsageError("a dimension is negative", hint="write null or -1 for an unknown dimension")

    @property
    def dimensions(self) -> tuple[int | None, ...] | None:
        """`shape`, with None for every unknown dimension."""
        return None if self.shape is None else tuple(None if size == -1 else size for size in self.shape)


@dataclass(frozen=True)
class SourceOptions:
    """How to load a source. The import and the reference run have these in common."""

    format: str = option("", "The kind of file; found from its content when absent.")
    tags: tuple[str, ...] = option((), "The MetaGraph's tags, for a SavedModel that has several.")
    signatures: tuple[str, ...] = option((), "The signatures to keep; all by default.")
    exported_names: tuple[str, ...] = option((), "Functions of a SavedModel's object to make signatures of.")
    inputs: Mapping[str, InputSpec] = option({}, "Shapes, types and constant values of inputs, by name.")
    outputs: tuple[str, ...] = option((), "The outputs to keep, in order: nodes, for a GraphDef.")
    control_outputs: tuple[str, ...] = option((), "Nodes of a GraphDef that each call runs for their effect.")
    python: tuple[PythonFile, ...] = option((), "Files that define a Keras model's own layers and functions.")
    op_defs: tuple[File | str, ...] = option((), "OpDefs of custom ops, as text or in text files.")
    debug_info: File | None = option(None, "A GraphDebugInfo file, so that errors name files and lines.")
    splat_constants: bool = option(False, "Fill each float constant of a GraphDef with its mean.")
    weights: File | None = option(None, "The weights of a Keras architecture, from `save_weights`.")
    lambdas: Mapping[str, PythonFile] = option({}, "The functions of Keras Lambda layers, by layer.")
    vocabularies: Mapping[str, File] = option(
        {}, "Text files with the vocabularies of Keras layers, by layer."
    )

    def check_keys(self, format: str) -> None:
        """Refuse keys that mean nothing for this kind of source."""
        for key, formats in _ONLY_FOR.items():
            if getattr(self, key) and format not in formats:
                raise UsageError(
                    f"`{key}` is for a {' or '.join(formats)} source, and this one is {format}",
                    hint=f"remove `{key}`",
                    key=f"source.{key}",
                )
