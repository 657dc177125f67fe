"""A Lambda layer is saved as Python bytecode, which Keras would run, and only on the Python that wrote it.

Before: {"function": ["4wEAAAAAAAAA...", null, null]}
After:  a function that computes `t / 255.0`, rebuilt from reading those bytes

A function of TensorFlow, as in `activation=tf.nn.relu`, is saved by a name that Keras 3 does not look up.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from modelbuild import BuildError
from modelbuild_formats import Repair, gist, listed
from modelbuild_tf.errors import cause
from modelbuild_tf.lambdas import Rebuilt, Unreadable, rebuild, rebuild_library_function
from modelbuild_tf.sources.keras.file import Entry, KerasFile, name_of
from modelbuild_tf.sources.selection import require_known

#: In Keras 2, the keys beside a function's own that hold its module.
_MODULE_KEYS = {"function": "module", "output_shape": "output_shape_module", "mask": "mask_module"}


@dataclass(frozen=True)
class SavedFunction:
    """A function among a layer's settings."""

    #: Its key under `source.lambdas`.
    name: str
    settings: Entry
    key: str

    @property
    def bytecode(self) -> Sequence[Any] | None:
        """The code, the defaults and the closure, unless the function was saved by name."""
        value = self.settings[self.key]
        if self.settings.get(f"{self.key}_type") == "lambda":
            # Keras 1 kept only the code, and Keras 2 may mark the three as a tuple.
            parts = value.get("items") or value.get("config") if isinstance(value, dict) else value
            return [parts, None, None] if isinstance(parts, str) else list(parts or ())
        if isinstance(value, dict) and value.get("class_name") == "__lambda__":
            parts = value["config"]
            return list(parts.get("value") or map(parts.get, ("code", "defaults", "closure")))
        return None

    @property
    def origin(self) -> tuple[str, str]:
        """The module that it came from, and its name if it was saved by name."""
        value = self.settings[self.key]
        if isinstance(value, dict) and value.get("class_name") == "function":
            return str(value.get("module")), str(value["config"])
        return str(self.settings.get(_MODULE_KEYS.get(self.key, ""))), value if isinstance(value, str) else ""

    def replace(self, function: Callable[..., Any], file: KerasFile) -> None:
        name = f"modelbuild_function_{len(file.objects)}"
        file.objects[name] = function
        if file.package == "keras":
            self.settings[self.key] = {"class_name": "function", "module": "builtins", "config": name}
        else:
            self.settings[self.key] = name
        if f"{self.key}_type" in self.settings:
            self.settings[f"{self.key}_type"] = "function"


class LambdaLayers(Repair[KerasFile, SavedFunction]):
    name = "lambda_layers"
    required_because = "the model holds Python bytecode, and no code from a model file is run"

    def find(self, file: KerasFile) -> list[SavedFunction]:
        return [each for each in _saved_functions(file) if each.bytecode is not None or _is_lost(each, file)]

    def rewrite(self, file: KerasFile, functions: Sequence[SavedFunction]) -> str:
        texts, faults = {}, {}
        for saved in functions:
            try:
                rebuilt = _rebuild(saved, file)
            except Unreadable as fault:
                if saved.key != "output_shape":
                    faults[saved.name] = str(fault)
                    continue
                # Keras finds the shape by calling the layer.
                del saved.settings["output_shape"]
                if "output_shape_type" in saved.settings:
                    saved.settings.update(output_shape=None, output_shape_type="raw")
            else:
                saved.replace(rebuilt.with_errors_as(_failure(saved.name, rebuilt)), file)
                texts[saved.name] = f"`{saved.name}` as `{gist(rebuilt.text, 80)}`"
        if faults:
            raise _refusal(faults)
        return f"rebuilt {listed(texts.values(), 3, form='{}') or 'the shapes of Lambdas'}, with no code run"


def use_given_functions(file: KerasFile, given: Mapping[str, Any]) -> None:
    """Apply `source.lambdas`."""
    functions = _saved_functions(file) if given else []
    require_known("lambda", given, [each.name for each in functions], "source.lambdas")
    for saved in (each for each in functions if each.name in given):
        if not callable(given[saved.name]):
            raise BuildError(
                f"`source.lambdas` names no function for `{saved.name}`",
                hint="write the function's name after the file's: `lambdas.py:function`",
                code="lambda_layer",
                key=f"source.lambdas.{saved.name}",
            )
        saved.replace(given[saved.name], file)


def _saved_functions(file: KerasFile) -> list[SavedFunction]:
    found = []
    # Layers of different nested models may share a name. The second function of a name is `name@2`.
    versions: dict[str, list[str]] = {}
    for entry in file.entries():
        for key, value in entry["config"].items():
            is_layers_own = entry["class_name"] == "Lambda" and key == "function"
            name = name_of(entry) if is_layers_own else f"{name_of(entry)}.{key}"
            has_code = SavedFunction(name, entry["config"], key).bytecode is not None
            is_named = isinstance(value, dict) and value.get("class_name") == "function" and "config" in value
            if is_layers_own or has_code or is_named or (value == "<lambda>" and key != "name"):
                known = versions.setdefault(name, [])
                if (text := json.dumps(value)) not in known:
                    known.append(text)
                place = known.index(text)
                found.append(SavedFunction(f"{name}@{place + 1}" if place else name, entry["config"], key))
    return found


def _is_lost(saved: SavedFunction, file: KerasFile) -> bool:
    """Whether only its name was saved, and neither Keras nor the user's files define that."""
    module, name = saved.origin
    return name == "<lambda>" or (name not in file.objects and module.startswith("tensorflow.python."))


def _rebuild(saved: SavedFunction, file: KerasFile) -> Rebuilt:
    module, name = saved.origin
    if saved.bytecode is not None:
        return rebuild(saved.bytecode, module, file.package)
    if name == "<lambda>":
        raise Unreadable("the file has only its name")
    return rebuild_library_function(module, name, file.package)


def _failure(name: str, rebuilt: Rebuilt) -> Callable[[Exception], Exception]:
    return lambda error: _refusal({name: f"as `{gist(rebuilt.text, 120)}` it fails: {cause(error, 160)}"})


def _refusal(faults: Mapping[str, str]) -> BuildError:
    keys = (name if re.fullmatch(r"[A-Za-z_][\w./@]*", name) else json.dumps(name) for name in faults)
    functions = ("for_" + re.sub(r"\W", "_", name) for name in faults)
    lines = ", ".join(f'{key}: "lambdas.py:{each}"' for key, each in zip(keys, functions, strict=True))
    reasons = (f"`{name}` ({reason})" for name, reason in faults.items())
    return BuildError(
        f"no code from a model file is run, and a Lambda cannot be rebuilt: {listed(reasons, 4, form='{}')}",
        hint=f"copy the function into lambdas.py, and set `source.lambdas: {{{lines}}}`",
        code="lambda_layer",
        key="source",
    )
