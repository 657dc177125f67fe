"""The user's code that a Keras model needs. No other code is imported for it."""

from __future__ import annotations

import builtins
import inspect
import re
import sys
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any

import tensorflow as tf

from modelbuild import BuildError, PythonFile
from modelbuild_formats import listed
from modelbuild_tf.graph.ops import writes_files
from modelbuild_tf.lambdas.library import LOADERS, functions
from modelbuild_tf.private import is_tensor_op
from modelbuild_tf.sources.keras.file import KerasFile, objects_in

OWN_MODULES = {"keras", "tf_keras", "tensorflow"}
#: Keras 2's layers that call whatever their settings name.
_OP_LAYERS = ("TFOpLambda", "SlicingOpLambda", "InstanceMethod", "InstanceProperty")
#: Ops that call Python, or that reach files.
_OUTSIDE_OPS = re.compile(r"PyFunc|NumpyFunction|Print|File|Restore|Dataset|Debug")
_TFMOT = "tensorflow_model_optimization"


def custom_objects(files: Sequence[PythonFile], keras: ModuleType) -> dict[str, Any]:
    """The classes and functions of the user's files by name, with tfmot's if a file imports that."""
    objects: dict[str, Any] = {}
    for file in files:
        loaded = load_against(keras, file)
        found = {file.attribute: loaded} if file.attribute else vars(loaded)
        for name, value in found.items():
            # What a file imports from Keras must not hide the model's own objects, nor Keras's.
            if callable(value) and str(getattr(value, "__module__", "")).split(".")[0] not in OWN_MODULES:
                objects[name] = value
    if files and (tfmot := sys.modules.get(_TFMOT)):
        quantize, prune, cluster = tfmot.quantization.keras, tfmot.sparsity.keras, tfmot.clustering.keras
        for scope in (quantize.quantize_scope(), prune.prune_scope(), cluster.cluster_scope()):
            objects = {
                name: value for group in scope.custom_objects for name, value in group.items()
            } | objects
    return objects


def load_against(keras: ModuleType, file: PythonFile) -> Any:
    """Layers written for Keras 2 say `import keras` or `tf.keras`, which now mean Keras 3."""
    if keras.__name__ == "keras":
        return file.load()
    parts = {"": keras} | {
        f".{name}": part for name, part in vars(keras).items() if isinstance(part, ModuleType)
    }
    aliases = {
        package + name: part for package in ("keras", "tensorflow.keras") for name, part in parts.items()
    }
    originals = {name: sys.modules[name] for name in aliases if name in sys.modules}
    tf.keras = keras
    sys.modules.update(aliases)
    try:
        return file.load()
    finally:
        sys.modules.update(originals)


def refuse_foreign_code(file: KerasFile, keras: ModuleType) -> None:
    """Fail on the objects for which Keras would import a module that the file names."""
    known = _known(file, keras)
    if missing := [name for entry in objects_in(file.config) if (name := _foreign_name(entry, known))]:
        raise missing_code(missing, file, keras)


def _foreign_name(entry: dict[str, Any], known: Collection[str]) -> str | None:
    is_function = entry["class_name"] == "function"
    name = str(entry.get("config") if is_function else entry["class_name"])
    module, registered = entry.get("module"), entry.get("registered_name")
    if name in _OP_LAYERS and isinstance(settings := entry.get("config"), dict):
        called = str(settings.get("function") or settings.get("attr_name"))
        if not (_is_harmless_op(called) if "function" in settings else _is_tensor_member(called)):
            return called
    # Keras goes to the module unless it finds the object under this very name.
    looked_up = name if is_function else registered or name
    if looked_up in known or (module in (None, "__main__") and (name in known or registered in known)):
        return None
    # There it tries both names, and follows dots.
    names = (name, str(registered))
    if module == "builtins":
        is_safe = is_function and not any(hasattr(builtins, each) for each in names)
    else:
        is_safe = str(module or "keras").split(".")[0] in OWN_MODULES
    return None if is_safe and not (module and "." in name) else name


def _is_harmless_op(name: str) -> bool:
    """Keras calls an op whose operands are all constants while it loads the file."""
    op = "".join(word[:1].upper() + word[1:] for word in name.rpartition(".")[2].split("_"))
    return is_tensor_op(name) and not writes_files(op, {}) and not _OUTSIDE_OPS.search(op)


def _is_tensor_member(name: str) -> bool:
    """Keras records only members of ragged and sparse tensors, and only those that give tensors."""
    is_member = hasattr(tf.RaggedTensor, name) or hasattr(tf.SparseTensor, name)
    return is_member and not name.startswith("_") and name not in ("eval", "graph", "numpy", "op")


def refuse_unless_for_models(file: KerasFile, keras: ModuleType, name: str, found: Any) -> None:
    """A file can name anything in Keras's modules. It may have only the user's code, and parts of models."""
    given = (*file.objects.values(), *keras.saving.get_custom_objects().values())
    if any(found is each for each in given):
        return
    if isinstance(found, type):
        is_own = found.__module__.split(".")[0] in OWN_MODULES
        is_part = is_own and (hasattr(found, "from_config") or issubclass(found, tf.TypeSpec))
    else:
        is_part = inspect.isfunction(found) and (
            _is_formula(found, keras) or found in functions(file.package)
        )
    if not is_part:
        raise missing_code([name], file, keras)


def _is_formula(function: Any, keras: ModuleType) -> bool:
    """Most files name only activations. A nested model that was compiled names losses and metrics too."""
    owners = (keras.activations, keras.losses, keras.metrics)
    is_listed = any(function is each for owner in owners for each in vars(owner).values())
    return is_listed and function.__name__ not in LOADERS


def missing_code(names: Sequence[str], file: KerasFile, keras: ModuleType) -> BuildError:
    """Keras stops at the first layer that it does not know, and this error names them all."""
    short = [name.rpartition(">")[2] for name in (*_custom_layers(file, keras), *names)]
    hint = "name the file that defines it: `source: {path: ..., python: [layers.py]}`"
    if any(name.startswith(("ClusterWeights", "QuantizeWrapper")) for name in short):
        hint += f". For tfmot's own classes, install it, and write `import {_TFMOT}` in that file"
    return BuildError(
        f"the model uses the custom layer or function {listed(short)}, whose code is not in the file",
        hint=hint,
        code="missing_custom_layer",
        key="source",
    )


def _known(file: KerasFile, keras: ModuleType) -> Collection[str]:
    return {*file.objects, *keras.saving.get_custom_objects()}


def _custom_layers(file: KerasFile, keras: ModuleType) -> list[str]:
    classes = [getattr(keras, "Operation", keras.layers.Layer)]
    for parent in classes:
        classes += parent.__subclasses__()
    own = {each.__name__ for each in classes if each.__module__.split(".")[0] in OWN_MODULES}
    known = own.union(_known(file, keras))
    names = (layer.get("registered_name") or layer.get("class_name") for layer in file.layers())
    return [name for name in names if name and name not in known]
