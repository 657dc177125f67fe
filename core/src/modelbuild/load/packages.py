"""One BUILD.yaml's structure. A mistake found here fails the whole package."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.load.document import YamlValue
from modelbuild.load.labels import Label, is_label, name_fault, parse_label
from modelbuild.load.values import check_keys

#: The newest format of BUILD.yaml. A file that names none has version 1, now and later.
FILE_VERSION = 1
FILE_KEYS = ("version", "workspace", "defaults", "targets")
TARGET_KEYS = ("source", "backend", "options", "passes", "repairs", "tags")


@dataclass(frozen=True)
class Target:
    label: Label
    folder: Path
    #: Where its name stands.
    place: YamlValue
    #: Its keys, with the file's defaults filled in.
    body: YamlValue
    tags: tuple[str, ...]

    def get(self, key: str) -> YamlValue | None:
        node: YamlValue | None = self.body.value.get(key)
        return None if node is None or node.is_null else node

    def place_of(self, key: str | None) -> YamlValue:
        """Where a dotted key stands or, failing that, the nearest key above it."""
        place, node = self.place, self.body
        for part in key.split(".") if key else ():
            if part not in node.keys:
                break
            place, node = node.keys[part], node.value[part]
        return place

    @property
    def source_path(self) -> YamlValue:
        source = self.get("source")
        if source is None:
            raise self.place.error("the target has no `source`", "add `source: path/to/model`", "missing_key")
        if isinstance(source.value, dict) and "path" not in source.value:
            raise source.error("`source` lacks `path`", "add `path: path/to/model`", "missing_key")
        path: YamlValue = source.value["path"] if isinstance(source.value, dict) else source
        if not isinstance(path.value, str) or path.is_null:
            message = f"`source` must be a path, a label or a mapping, not {path.describe()}"
            raise path.error(message, "a target has one source; declare a target for each", "wrong_type")
        return path

    @property
    def dependency(self) -> Label | None:
        """The target whose artifact is this one's source, if any."""
        path = self.source_path
        try:
            return parse_label(path.value, self.label.package) if is_label(path.value) else None
        except BuildError as error:
            raise error.at(path) from None


def read_targets(
    document: YamlValue, package: str, folder: Path, keys: Collection[str] | None
) -> dict[str, Target]:
    """`keys` are those that a target may have, or None to leave that question to planning."""
    _check_version(document)
    check_keys(document, FILE_KEYS, "BUILD.yaml")
    sections = document.mapping("BUILD.yaml")
    empty = document.with_entries({})
    defaults, declared = sections.get("defaults", empty), sections.get("targets", empty)
    check_keys(defaults, keys or defaults.keys, "`defaults`")
    default_tags = _tags(defaults)
    targets = {}
    for name, body in declared.mapping("`targets`").items():
        place = declared.keys[name]
        if fault := name_fault(name):
            raise place.error(
                f"the target name `{name[:60]}` {fault}", "choose a plain file name", "bad_name"
            )
        check_keys(body, keys or body.keys, f"target `{name}`")
        tags = tuple(dict.fromkeys(default_tags + _tags(body)))
        targets[name] = Target(Label(package, name), folder, place, _with_defaults(body, defaults), tags)
    return targets


def _check_version(document: YamlValue) -> None:
    node = document.mapping("BUILD.yaml").get("version")
    if node and node.value not in map(str, range(1, FILE_VERSION + 1)):
        message = f"the file's `version` is {node.describe()}, and this modelbuild reads up to {FILE_VERSION}"
        raise node.error(message, "upgrade modelbuild, or remove the key", "newer_format")


def _with_defaults(body: YamlValue, defaults: YamlValue) -> YamlValue:
    """A target's key replaces the default, except that two mappings are merged, one level deep."""
    entries = dict(defaults.mapping("`defaults`"))
    for key, node in body.mapping("a target").items():
        default = entries.get(key)
        if default and isinstance(default.value, dict) and isinstance(node.value, dict):
            node = node.with_entries({**default.value, **node.value}, default)
        entries[key] = node
    return body.with_entries(entries, defaults)


def _tags(body: YamlValue) -> list[str]:
    node = body.mapping("a target").get("tags")
    if node is None or node.is_null:
        return []
    items = node.value if isinstance(node.value, list) else [node]
    for item in items:
        if not isinstance(item.value, str) or item.is_null:
            raise item.error(
                f"a tag must be text, not {item.describe()}", "write `tags: [a, b]`", "wrong_type"
            )
    # `--tags` splits at commas, so no tag could hold one.
    return [tag.strip() for item in items for tag in item.value.split(",") if tag.strip()]
