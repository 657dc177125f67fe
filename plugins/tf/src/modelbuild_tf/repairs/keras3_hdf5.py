"""Keras 3 reads its own `.h5` files with the reader for Keras 2's, unless a layer names its module.

That reader knows no ops, takes the op behind `a + b` for the layer `Add`, drops an `axis` that is
not one number, and turns a setting such as "dot" into the function of that name.

Before: {"class_name": "TrueDivide"}
After:  {"class_name": "TrueDivide", "module": "keras.src.ops.numpy"}
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import keras

from modelbuild_formats import Repair, listed
from modelbuild_tf.private import keras_operations
from modelbuild_tf.sources.keras.file import Entry, KerasFile, name_of

_ELLIPSIS = "modelbuild_ellipsis"


class Keras3Hdf5(Repair[KerasFile, tuple[Entry, str]]):
    """Each place is a layer or an op, and its module."""

    name = "keras3_hdf5"

    def find(self, file: KerasFile) -> list[tuple[Entry, str]]:
        if file.container != "hdf5" or file.package != "keras":
            return []
        own = (
            each for each in file.layers() if "module" not in each and each["class_name"] not in file.objects
        )
        return [(entry, module) for entry in own if (module := _module_of_op(entry) or _misread_layer(entry))]

    def rewrite(self, file: KerasFile, places: Sequence[tuple[Entry, str]]) -> str:
        for entry, module in places:
            entry.update(module=module, registered_name=None)
            _hide_ellipses(entry.get("inbound_nodes", []))
        file.objects[_ELLIPSIS] = Ellipsis
        return f"read {listed((name_of(entry) for entry, _ in places), 3)}, which Keras 3 misreads in HDF5"


def _hide_ellipses(calls: Any) -> None:
    """The `...` of `x[..., 0]` would be decoded twice, and fail. A custom object's name is looked up once."""
    for key, value in calls.items() if isinstance(calls, dict) else enumerate(calls):
        if isinstance(value, dict) and value.get("class_name") == "__ellipsis__":
            calls[key] = _ELLIPSIS
        elif isinstance(value, dict | list):
            _hide_ellipses(value)


def _module_of_op(entry: Entry) -> str | None:
    op = keras_operations().get(entry["class_name"])
    # Only a layer says whether it is trainable.
    is_op = "inbound_nodes" in entry and "trainable" not in entry["config"]
    return op.__module__ if op and is_op else None


def _misread_layer(entry: Entry) -> str | None:
    if not hasattr(keras.layers, entry["class_name"]):
        return None
    settings = entry["config"]
    axis = settings.get("axis", 0)
    words = (value for key, value in settings.items() if isinstance(value, str) and key != "name")
    is_misread = (
        axis is None
        or (isinstance(axis, list) and len(axis) != 1)
        or any(inspect.isfunction(getattr(keras.layers, word, None)) for word in words)
    )
    return "keras.layers" if is_misread else None
