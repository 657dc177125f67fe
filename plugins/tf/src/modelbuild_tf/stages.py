"""The stages of the TensorFlow front end. Heavy imports wait until one runs."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from modelbuild import BuildError, Context, File, Importer, Inspector, Stage, option
from modelbuild_formats import LoadedModel, ModelRunner, Repairs
from modelbuild_tf import ENVIRONMENT, PRELOAD, recognition
from modelbuild_tf.needs import Needs
from modelbuild_tf.options import FORMATS, GRAPH_DEF, KERAS, MLIR, SAVED_MODEL, SourceOptions
from modelbuild_tf.recognition import KerasHeader
from modelbuild_tf.repairs import GRAPH_REPAIRS, KERAS_REPAIRS

_SUFFIXES = {
    **dict.fromkeys((".keras", ".h5", ".hdf5"), KERAS),
    **dict.fromkeys((".pb", ".pbtxt"), GRAPH_DEF),
    **dict.fromkeys(("", ".savedmodel", ".saved_model"), SAVED_MODEL),
}
#: Errors of a sound file, which only lacks something that its target can give.
_MENDED_BY_KEYS = (
    "ambiguous_outputs", "lambda_layer", "missing_custom_layer", "no_signature", "unknown_op",
    "missing_vocabulary", "unknown_shape", "unknown_tag",
)  # fmt: skip


@dataclass(frozen=True)
class _LoadsSource(SourceOptions, Stage):
    environment = ENVIRONMENT
    tools = (
        "tensorflow",
        "keras",
        "tf-keras",
        "numpy",
        "protobuf",
        "h5py",
        "jaxlib",
        "tensorflow-model-optimization",
    )

    keras: str | None = option(None, "Which Keras to import ahead of time.", internal=True)

    @property
    def preload(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*PRELOAD, self.keras) if self.keras else PRELOAD

    def memory(self, input_bytes: int) -> int:
        return 2**28 + 6 * input_bytes


@dataclass(frozen=True)
class ImportModel(Needs, _LoadsSource, Importer):
    """Import a SavedModel, a GraphDef, a Keras file or TensorFlow MLIR."""

    name = "tf.import"
    produces = "tf.model"
    writes = ("saved_model.pb", "interface.json")
    formats = FORMATS
    suffixes = _SUFFIXES
    repairs = tuple(sorted(GRAPH_REPAIRS + KERAS_REPAIRS))

    upgrade_legacy: bool = option(True, "Rewrite control flow v1 as functions; if false, refuse it.")

    @classmethod
    def recognise(cls, path: Path) -> str | None:
        return recognition.recognise(path)

    def with_needs(self, needs: Mapping[str, Any], path: Path | None) -> Self:
        wanted: dict[str, Any] = {need.name: bool(needs.get(need.name)) for need in dataclasses.fields(Needs)}
        wanted["static_loops"] &= not wanted["static_batch"]
        format = self.format or (path and self.recognise(path))
        if format:
            self.check_keys(format)
        if format != KERAS:
            return dataclasses.replace(self, **{**wanted, "no_loops": False})
        if path is None:
            return dataclasses.replace(self, keras="keras", **wanted)
        header = KerasHeader.read(path)
        if header.config is not None and not (self.python or self.lambdas):
            wanted["no_loops"] &= b'"unroll"' in header.config
            wanted["static_loops"] &= b'"unroll"' in header.config
            # What a Lambda casts to is hidden in its bytecode, and an attention layer hides its parts.
            wanted["float32"] &= bool(re.search(rb'float(8|16|64)|int8|Attention|"Lambda"', header.config))
            wanted["float32_ports"] &= wanted["float32"]
        if not self.weights and (weights := recognition.weights_beside(path)):
            wanted["weights"] = File(weights)
        return dataclasses.replace(self, keras="tf_keras" if header.is_keras2 else "keras", **wanted)

    def reference(self) -> RunSource:
        return RunSource(
            **{field.name: getattr(self, field.name) for field in dataclasses.fields(_LoadsSource)}
        )

    @classmethod
    def suggest(cls, path: Path, format: str) -> Stage | None:
        is_needed = format == GRAPH_DEF or (format == SAVED_MODEL and recognition.parses_examples(path))
        return SuggestKeys() if is_needed else None

    @classmethod
    def outline(cls, format: str, error: BuildError) -> Stage | None:
        return OutlineSource(format) if error.code in _MENDED_BY_KEYS and format != MLIR else None

    def run(self, context: Context) -> None:
        from modelbuild_tf.frozen import save
        from modelbuild_tf.frozen.importing import import_source
        from modelbuild_tf.sources import load_source

        repairs = Repairs(context)
        source = load_source(context.input, self, repairs, unroll=self.no_loops)
        save(import_source(source, self, repairs, self.upgrade_legacy), context.output)


@dataclass(frozen=True)
class RunSource(_LoadsSource, ModelRunner):  # type: ignore[override]
    """Run the source as it is, for the results that an artifact must match."""

    name = "tf.run"

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_tf.reference import open_reference
        from modelbuild_tf.sources import load_source

        return open_reference(load_source(context.input, self, Repairs()))


@dataclass(frozen=True)
class RunModel(ModelRunner):
    """Run an imported model in TensorFlow."""

    name = "tf.run_model"
    consumes = "tf.model"
    environment, preload, tools = ENVIRONMENT, PRELOAD, ("tensorflow",)

    def load(self, context: Context) -> LoadedModel:
        from modelbuild_tf.frozen.loading import load

        return load(context.input)


@dataclass(frozen=True)
class InspectModel(Inspector):
    """Describe an imported model: its signatures, ops and weights."""

    name = "tf.inspect"
    consumes = "tf.model"
    environment, preload, tools = ENVIRONMENT, PRELOAD, ("tensorflow",)

    def run(self, context: Context) -> None:
        from modelbuild_tf.frozen import freeze
        from modelbuild_tf.inspection import describe

        (context.output / "inspection.json").write_text(json.dumps(describe(freeze(context.input))))


@dataclass(frozen=True)
class OutlineSource(Inspector):
    """Describe a source from its file alone."""

    name = "tf.outline"
    environment, preload, tools = ENVIRONMENT, PRELOAD, ("tensorflow",)

    format: str

    def run(self, context: Context) -> None:
        from modelbuild_tf.outline import outline

        (context.output / "inspection.json").write_text(json.dumps(outline(context.input, self.format)))


@dataclass(frozen=True)
class SuggestKeys(Stage):
    """Find the ends of a GraphDef, or the signatures of a SavedModel that take tensors, for `build init`."""

    name = "tf.suggest"
    writes = ("source.json",)
    environment, preload, tools = ENVIRONMENT, PRELOAD, ("tensorflow",)

    def run(self, context: Context) -> None:
        from modelbuild_tf.suggestion import suggest_source_keys

        (context.output / "source.json").write_text(json.dumps(suggest_source_keys(context.input)))
