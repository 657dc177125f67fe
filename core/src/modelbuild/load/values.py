"""Reads a node as the type that its key wants, whatever YAML would have guessed."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

from modelbuild.api.errors import BuildError, did_you_mean
from modelbuild.api.options import File, PythonFile, Variable, option
from modelbuild.load.document import YamlValue
from modelbuild.load.fields import alternatives, user_fields

T = TypeVar("T")

SEQUENCES = (tuple, list, collections.abc.Sequence)
MAPPINGS = (dict, collections.abc.Mapping)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?\d[\d_]{0,30}")
_FLOAT = re.compile(r"[-+]?((\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|\.inf)|\.nan", re.IGNORECASE)
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}


@dataclasses.dataclass(frozen=True)
class PythonMapping:
    """A Python file, with what it uses that cannot be seen while it runs."""

    python: PythonFile = dataclasses.field(metadata={"help": "`file.py` or `file.py:function`."})
    files: tuple[File, ...] = option((), "Files that it opens by a relative path, or through native code.")
    env: tuple[Variable, ...] = option((), "Variables that its libraries read.")
    tools: tuple[str, ...] = option((), "Distributions and programs that its child processes use.")


class _WrongType(Exception):
    pass


def check_keys(node: YamlValue, known: Collection[str], what: str) -> None:
    for key in node.mapping(what):
        if key not in known and not key.startswith("x-"):  # Those only hold anchors.
            raise node.keys[key].error(
                f"unknown key `{key}` in {what}", did_you_mean(key, known), "unknown_key"
            )


class Reader:
    def __init__(
        self, file: Callable[[YamlValue], File], python_file: Callable[[YamlValue], PythonFile]
    ) -> None:
        self._file = file
        self._python_file = python_file

    def read(self, node: YamlValue, annotation: Any, key: str) -> Any:
        choices = alternatives(annotation)
        if node.is_null and type(None) in choices:
            return None
        # The closest fit goes first: `1` is a number before it is text, and text before it is a list.
        for choice in sorted(choices, key=lambda choice: _looseness(choice, node)):
            try:
                return self._read_as(node, choice, key)
            except _WrongType:
                continue
        if type(None) in choices and node.value in ("None", "none", "?"):  # As frameworks print it.
            return None
        words = [str(word) for choice in choices for word in words_of(choice)]
        wanted = " or ".join(
            dict.fromkeys(_describe(choice) for choice in choices if choice is not type(None))
        )
        if words and isinstance(node.value, str):
            raise node.error(f"`{key}` cannot be {node.describe()}", did_you_mean(node.value, words))
        raise node.error(f"`{key}` must be {wanted}, not {node.describe()}", f"give {wanted}", "wrong_type")

    def construct(self, cls: type[T], node: YamlValue, key: str, fixed: Mapping[str, Any]) -> T:
        """Make a dataclass from `fixed` and those entries of a mapping that it has fields for."""
        entries = node.mapping(f"`{key}`")
        values = dict(fixed)
        for name, field in user_fields(cls).items():
            if name in fixed:
                continue
            given = entries.get(name)
            if given and not (
                given.is_null and not field.required and type(None) not in alternatives(field.type)
            ):
                values[name] = self.read(given, field.type, f"{key}.{name}")
            elif field.required:
                raise node.error(f"`{key}` lacks `{name}`", f"add it: {_describe(field.type)}", "missing_key")
        return _refusable(node, key, lambda: cls(**values))  # type: ignore[no-any-return]

    def _read_as(self, node: YamlValue, annotation: Any, key: str) -> Any:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if annotation in (Any, object):
            return _plain(node)
        if origin in SEQUENCES:
            return self._sequence(node, origin, arguments, key)
        if origin in MAPPINGS:
            if not (isinstance(node.value, dict) or node.is_null):
                raise _WrongType
            entries = node.mapping(key).items()
            item_type = arguments[1] if arguments else Any
            return {name: self.read(child, item_type, f"{key}.{name}") for name, child in entries}
        if is_settings(annotation):
            return self._settings(node, annotation, key)
        if annotation is PythonFile and "python" in node.keys:
            given = self._settings(node, PythonMapping, key)
            env = tuple(variable.name for variable in given.env)
            return dataclasses.replace(given.python, data=given.files, env=env, tools=given.tools)
        if not isinstance(node.value, str) or node.is_null:
            raise _WrongType
        if annotation is File:
            return self._file(node)
        if annotation is PythonFile:
            return self._python_file(node)
        if hasattr(annotation, "from_text"):
            return _refusable(node, key, lambda: annotation.from_text(node.value))
        if annotation not in _NAMES and not words_of(annotation):
            name = getattr(annotation, "__name__", annotation)
            hint = "its plugin must use another, such as `File` for a path"
            raise node.error(f"`{key}` has the type {name}, which no option can have", hint, "plugin_fault")
        return _scalar(node.value, annotation)

    def _sequence(self, node: YamlValue, origin: Any, arguments: tuple[Any, ...], key: str) -> Any:
        items = node.value if isinstance(node.value, list) else [] if node.is_null else [node]
        if origin is not tuple or not arguments or arguments[-1] is Ellipsis:
            arguments = (arguments[:1] or (Any,)) * len(items)
        if len(arguments) != len(items):
            raise node.error(f"`{key}` must be a list of {len(arguments)} values", None, "wrong_type")
        values = [self.read(item, item_type, key) for item, item_type in zip(items, arguments, strict=True)]
        return values if origin is list else tuple(values)

    def _settings(self, node: YamlValue, cls: Any, key: str) -> Any:
        fields = user_fields(cls)
        if isinstance(node.value, dict) or node.is_null:
            check_keys(node, fields, f"`{key}`")
            return self.construct(cls, node, key, {})
        if not hasattr(cls, "shorthand"):
            raise _WrongType
        return self.construct(cls, node.with_entries({cls.shorthand: node}), key, {})


def is_settings(annotation: Any) -> bool:
    """Whether a type is written as a mapping of its fields."""
    return (
        dataclasses.is_dataclass(annotation)
        and annotation not in (File, PythonFile)
        and not hasattr(annotation, "from_text")
    )


def words_of(annotation: Any) -> dict[Any, Any]:
    """For a `Literal` or an enum: each way to write it, and the value meant."""
    if get_origin(annotation) is Literal:
        return {value: value for value in get_args(annotation)}
    if isinstance(annotation, enum.EnumMeta):
        return {member.value: member for member in annotation}  # type: ignore[var-annotated]
    return {}


def _refusable(node: YamlValue, key: str, make: Any) -> Any:
    """Give a value's own refusal the place where that value was written."""
    try:
        return make()
    except BuildError as error:
        if not error.key:
            error.at(node)
        raise
    except ValueError as error:
        raise node.error(f"`{key}`: {error}") from None


def _scalar(text: str, annotation: Any) -> Any:
    folded = text.strip().casefold()
    if annotation is str:
        return text
    if annotation is bool and folded in _BOOLEANS:
        return _BOOLEANS[folded]
    if annotation is int and _INTEGER.fullmatch(folded):
        return int(folded.replace("_", ""))
    if annotation in (int, float) and _FLOAT.fullmatch(folded):
        number = float(folded.replace("_", "").replace(".inf", "inf").replace(".nan", "nan"))
        if annotation is float or number.is_integer():
            return annotation(number)
    for word, value in words_of(annotation).items():
        if str(word).casefold() == folded:
            return value
    raise _WrongType


def _plain(node: YamlValue) -> Any:
    if isinstance(node.value, list):
        return [_plain(child) for child in node.value]
    if isinstance(node.value, dict):
        return {name: _plain(child) for name, child in node.value.items()}
    if node.is_null:
        return None
    if not node.quoted:
        if node.value.lower() in ("true", "false"):
            return _scalar(node.value, bool)
        if _FLOAT.fullmatch(node.value):
            return _scalar(node.value, int if _INTEGER.fullmatch(node.value) else float)
    return node.value


def _looseness(annotation: Any, node: YamlValue) -> int:
    origin = get_origin(annotation) or annotation
    if origin in SEQUENCES:
        return 0 if isinstance(node.value, list) else 7
    if origin in MAPPINGS or is_settings(annotation):
        return 0 if isinstance(node.value, dict) else 6
    if annotation is str:
        return 1 if node.quoted else 5
    return 0 if words_of(annotation) else {bool: 2, int: 2, float: 3}.get(annotation, 4)


def _describe(annotation: Any) -> str:
    origin = get_origin(annotation) or annotation
    if origin in SEQUENCES:
        return "a list"
    if origin in MAPPINGS or is_settings(annotation):
        return "a mapping"
    if words := words_of(annotation):
        return "one of " + ", ".join(map(str, words))
    return "a path" if annotation in (File, PythonFile) else _NAMES.get(annotation, "a single value")
