"""YAML as a tree of text with places. Types come later, from the keys that want them."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from modelbuild.api.errors import BuildError, UsageError

MAX_BYTES = 4 << 20
MAX_DEPTH = 50
MAX_VALUES = 1_000_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_NULLS = ("", "~", "null", "Null", "NULL")
_UNREADABLE = "\ufffd"
# Text copied from a web page has these. YAML takes one for a letter, and so misreads the structure.
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:[\w.-]+:)?\xa0", re.MULTILINE)


class YamlValue:
    """A scalar's text, a list of nodes, or a dict of them, and where it stands."""

    __slots__ = ("column", "depth", "file", "keys", "line", "quoted", "size", "value")

    def __init__(self, value: Any, file: str, line: int, column: int, *, quoted: bool = False) -> None:
        self.value, self.file, self.line, self.column, self.quoted = value, file, line, column, quoted
        #: For a mapping, the nodes of its keys.
        self.keys: dict[str, YamlValue] = {} if isinstance(value, dict) else _NO_KEYS
        #: How many values it holds, and how deep, with aliases expanded.
        self.size = self.depth = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    @property
    def is_null(self) -> bool:
        return not self.quoted and isinstance(self.value, str) and self.value in _NULLS

    def error(self, message: str, hint: str | None = None, code: str = "invalid_value") -> BuildError:
        return UsageError(message, hint=hint, code=code).at(self)

    def mapping(self, what: str) -> dict[str, YamlValue]:
        """The entries of a mapping; a key with nothing after it counts as an empty one."""
        if self.is_null:
            return {}
        if not isinstance(self.value, dict):
            hint = "write `key: value` pairs, with a space after each colon"
            raise self.error(f"{what} must be a mapping, not {self.describe()}", hint, "wrong_type")
        return self.value

    def describe(self) -> str:
        if isinstance(self.value, str):
            return "nothing" if self.is_null else f"`{self.value[:60]}`"
        return "a list" if isinstance(self.value, list) else "a mapping"

    def scalars(self) -> Iterator[YamlValue]:
        """All that it holds, at any depth, without the keys."""
        pending = [self]
        for node in pending:
            if isinstance(node.value, str):
                yield node
            else:
                pending += node.value.values() if isinstance(node.value, dict) else node.value

    def digest(self) -> str:
        """Of what it says and in which file, but not on which line."""
        return hashlib.blake2b(repr(self._meaning()).encode(), digest_size=12).hexdigest()

    def _meaning(self) -> object:
        if isinstance(self.value, dict):
            return {key: value._meaning() for key, value in self.value.items()}
        if isinstance(self.value, list):
            return [item._meaning() for item in self.value]
        return self.value, self.quoted, self.file

    def with_entries(self, entries: dict[str, YamlValue], *key_sources: YamlValue) -> YamlValue:
        """A mapping at this place, whose keys stand in this node or else in one of `key_sources`."""
        node = YamlValue(entries, self.file, self.line, self.column)
        for source in (*key_sources, self):
            node.keys.update(source.keys)
        return node


_NO_KEYS: dict[str, YamlValue] = {}


def parse(content: bytes, file: str) -> YamlValue:
    start = YamlValue("", file, 1, 1)
    if len(content) > MAX_BYTES:
        raise start.error(
            f"the file is over {MAX_BYTES >> 20} MiB", "split it into packages", "limit_exceeded"
        )
    text = decode(content)
    if "\xa0" in text and (found := _NO_BREAK_SPACE.search(text)):
        place = _place_at(found.end() - 1, text, file)
        raise place.error("this is a no-break space (U+00A0)", "type a plain space", "yaml_syntax")
    try:
        return _Composer(yaml.parse(text, Loader=_Loader), file).document() or start
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except yaml.reader.ReaderError as error:
        place = _place_at(max(text.find(chr(error.character)), 0), text, file)
        message = f"the file holds the control character U+{error.character:04X}"
        raise place.error(message, "remove it, and save the file as plain text", "yaml_syntax") from None


def _place_at(offset: int, text: str, file: str) -> YamlValue:
    return YamlValue("", file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def decode(content: bytes) -> str:
    """Bytes that do not fit the encoding are refused later, and only where they are not in a comment."""
    return content.decode(json.detect_encoding(content), "replace").rstrip("\x1a")


class _Composer:
    """Builds nodes from the parser's events. PyYAML's own recurses in C, with no limit."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events = events
        self._file = file
        self._anchors: dict[str, YamlValue] = {}

    def document(self) -> YamlValue | None:
        root = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 1)
                if root and not node.is_null:
                    raise node.error(
                        "the file holds a second document", "remove the `---` above", "yaml_syntax"
                    )
                root = root if node.is_null else node
        return root

    def _node(self, event: Any, depth: int) -> YamlValue:
        kind = type(event)
        value = [] if kind is yaml.SequenceStartEvent else {} if kind is yaml.MappingStartEvent else ""
        node = YamlValue(value, self._file, event.start_mark.line + 1, event.start_mark.column + 1)
        if kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                hint = f"define `&{event.anchor}` earlier, and outside of itself"
                raise node.error(f"unknown alias `*{event.anchor}`", hint, "yaml_syntax")
            _check_depth(node, depth - 1 + self._anchors[event.anchor].depth)
            return self._anchors[event.anchor]
        _check_depth(node, depth)
        if event.tag and event.tag not in _PLAIN_TAGS:
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            raise node.error(
                f"the tag `{tag}` is not allowed", "BUILD.yaml holds plain data only", "yaml_tag"
            )
        if kind is yaml.ScalarEvent:
            node.value, node.quoted = event.value, bool(event.style) or (event.tag or "").endswith("str")
            if _UNREADABLE in node.value:
                raise node.error("this text is not UTF-8 or UTF-16", "save the file as UTF-8", "encoding")
        else:
            self._fill(node, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _fill(self, node: YamlValue, depth: int) -> None:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(child := self._node(event, depth + 1))
            node.size += child.size
            node.depth = max(node.depth, child.depth + 1)
            if node.size > MAX_VALUES:
                message = f"the file has over {MAX_VALUES:,} values once its aliases are expanded"
                raise node.error(message, "use fewer aliases, or split the package", "limit_exceeded")
        if isinstance(node.value, list):
            node.value = children
        else:
            _pair_up(node, children)


def _check_depth(node: YamlValue, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(node)


def _too_deep(place: YamlValue) -> BuildError:
    return place.error(f"values are nested over {MAX_DEPTH} deep", "flatten them", "limit_exceeded")


def _pair_up(node: YamlValue, children: list[YamlValue]) -> None:
    merged: list[YamlValue] = []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise key.error(f"a key must be text, not {key.describe()}", "put it in quotes", "wrong_type")
        if key.value == "<<" and not key.quoted:
            merged += value.value if isinstance(value.value, list) else [value]
        elif key.value in node.keys:
            hint = f"it is also on line {node.keys[key.value].line}; remove or rename one"
            raise key.error(f"duplicate key `{key.value}`", hint, "duplicate_key")
        else:
            node.keys[key.value], node.value[key.value] = key, value
    for source in merged:
        for name, value in source.mapping("what `<<` merges").items():
            node.keys.setdefault(name, source.keys[name])
            node.value.setdefault(name, value)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> BuildError:
    mark = error.problem_mark or error.context_mark
    assert mark is not None
    place = YamlValue("", file, mark.line + 1, mark.column + 1)
    if "nesting depth" in str(error.problem):  # The scanner reads ahead, and meets its own limit first.
        return _too_deep(place)
    line = "".join(text.splitlines()[mark.line : mark.line + 1])
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return place.error("a tab is used for indentation", "indent with spaces", "yaml_syntax")
    hint = "check the indentation, and that brackets and quotes are closed"
    if "\\" in line and '"' in line:
        hint = "inside double quotes a backslash starts an escape; use single quotes, or `/`"
    elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        hint = "resolve the merge conflict"
    elif line.startswith("```"):
        hint = "remove the ``` lines, which belong to Markdown"
    elif "[:" in line or " :" in line:
        hint = "inside brackets, put a label like `:foo` in quotes"
    context = f" {error.context} on line {error.context_mark.line + 1}" if error.context_mark else ""
    return place.error(f"invalid YAML: {error.problem}{context}", hint, "yaml_syntax")
