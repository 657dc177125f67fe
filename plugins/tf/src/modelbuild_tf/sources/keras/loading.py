"""From a Keras file to a model, with no code from the file run: the order of the repairs."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from modelbuild import BuildError
from modelbuild_formats import Repairs
from modelbuild_tf.errors import cause
from modelbuild_tf.options import SourceOptions
from modelbuild_tf.private import quick_keras_loading, vetted_lookups
from modelbuild_tf.repairs.keras2_config import Keras2Config
from modelbuild_tf.repairs.keras3_hdf5 import Keras3Hdf5
from modelbuild_tf.repairs.lambda_layers import LambdaLayers, use_given_functions
from modelbuild_tf.repairs.old_keras3 import OldKeras3
from modelbuild_tf.repairs.quantized_sublayers import QuantizedSublayers
from modelbuild_tf.repairs.tfmot_wrappers import TfmotWrappers
from modelbuild_tf.repairs.windows_paths import WindowsPaths
from modelbuild_tf.sources.keras import custom_code, vocabularies, weights
from modelbuild_tf.sources.keras.file import KerasFile

_UNKNOWN_OBJECT = re.compile(r"(?:Unknown [\w ]+:|Could not (?:locate \w+|interpret [\w ]+:)) '?([\w>]+)")
# Keras goes by the extension.
_NAMES = {"archive": "model.keras", "folder": "model", "hdf5": "model.h5"}


def load_model(path: Path, options: SourceOptions, repairs: Repairs, scratch: Path) -> Any:
    file = KerasFile.read(path)
    if file.container == "json" and not options.weights:
        raise weights.missing(path)
    as_saved = json.dumps(file.config)
    repairs.apply(Keras2Config(), file)
    keras = import_module(file.package)
    file.objects = custom_code.custom_objects(options.python, keras)
    given = {name: custom_code.load_against(keras, code) for name, code in options.lambdas.items()}
    use_given_functions(file, given)
    vocabularies.supply(file, options.vocabularies)
    repairs.apply(LambdaLayers(), file)
    repairs.apply(TfmotWrappers(), file)
    repairs.apply(Keras3Hdf5(), file)
    repairs.apply(OldKeras3(), file)
    repairs.apply(WindowsPaths(scratch / "with_slashes.keras"), file)
    custom_code.refuse_foreign_code(file, keras)

    named = _for_keras(file, scratch, is_edited=json.dumps(file.config) != as_saved)
    is_plain = file.package == "keras" and not options.python and file.container in ("archive", "folder")

    @functools.cache
    def load() -> Any:
        if named is None:
            return keras.models.model_from_json(json.dumps(file.config), file.objects)
        with quick_keras_loading() if is_plain else contextlib.nullcontext():
            return keras.models.load_model(str(named), custom_objects=file.objects, compile=False)

    vetting = vetted_lookups(
        file.package, functools.partial(custom_code.refuse_unless_for_models, file, keras)
    )
    with _explaining_failures(file, keras), keras.utils.custom_object_scope(file.objects), vetting:
        try:
            model = load()
        except ValueError as error:
            if "could not be loaded" not in str(error) or not repairs.apply(QuantizedSublayers(load), file):
                raise
            model = load()
    if options.weights:
        weights.load(model, options.weights.path, scratch)
    return model


def _for_keras(file: KerasFile, scratch: Path, is_edited: bool) -> Path | None:
    """The file under a name that Keras takes. An architecture alone needs none."""
    if file.container == "json":
        return None
    named = scratch / _NAMES[file.container]
    if is_edited:
        file.write_copy(named)
    else:
        named.symlink_to(file.path.absolute())
    return named


@contextlib.contextmanager
def _explaining_failures(file: KerasFile, keras: ModuleType) -> Iterator[None]:
    path = file.path
    try:
        yield
    except Exception as error:
        raise_own_error(error)
        while error.__context__ is not None and isinstance(error, TypeError):
            error = error.__context__  # type: ignore[assignment]
        if unknown := _UNKNOWN_OBJECT.search(str(error)):
            raise custom_code.missing_code([unknown[1]], file, keras) from error
        raise BuildError(
            f"Keras {keras.__version__} cannot load {path}, which Keras {file.version} wrote: {cause(error)}",
            hint="name the files of its custom layers under `source.python`, or export a SavedModel",
            code="load_failed",
            key="source",
        ) from error


def raise_own_error(error: BaseException | None) -> None:
    """Keras wraps what a layer raises, as a rebuilt Lambda may, in errors of its own."""
    own = None
    while error is not None:
        own, error = error if isinstance(error, BuildError) else own, error.__context__
    if own:
        raise own from None
