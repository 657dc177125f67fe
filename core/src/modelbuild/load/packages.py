"""One BUILD.yaml's structure. A mistake found here fails the whole package."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from modelbuild.load.document import YamlValue
from modelbuild.load.labels import Label, name_fault
from modelbuild.load.values import check_keys

#: The newest format of BUILD.yaml. A file that names none has version 1, now and later.
FILE_VERSION = 1
FILE_KEYS = ("version", "workspace", "defaults", "targets")


@dataclass(frozen=True)
class KnownKeys:
    #: The keys of models, and those that `defaults` may have. None leaves the question to planning.
    of_models: Collection[str] | None = None
    of_defaults: Collection[str] | None = None
    #: Plugins' own. One that was written for the first release may have taken `rule` or `variants`.
    of_plugins: Collection[str] = ()


@dataclass(frozen=True)
class Target:
    label: Label
    folder: Path
    #: Where its name stands.
    place: YamlValue
    #: Its keys, with the defaults filled in.
    body: YamlValue
    tags: tuple[str, ...]
    #: The keys that are not defaults.
    own_keys: Collection[str]
    #: None for a model.
    rule: YamlValue | None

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


def read_targets(
    document: YamlValue, package: str, folder: Path, workspace_defaults: YamlValue, known: KnownKeys
) -> dict[str, Target]:
    _check_version(document)
    check_keys(document, FILE_KEYS, "BUILD.yaml")
    sections = document.mapping("BUILD.yaml")
    empty = document.with_entries({})
    defaults, declared = sections.get("defaults", empty), sections.get("targets", empty)
    check_keys(defaults, known.of_defaults or defaults.keys, "`defaults`")
    default_tags = _tags(workspace_defaults) + _tags(defaults)
    defaults = _merged(defaults, workspace_defaults)
    targets: dict[str, Target] = {}
    for name, place, layers in _with_variants(declared, defaults, known):
        if fault := name_fault(name):
            raise place.error(
                f"the target name `{name[:60]}` {fault}", "choose a plain file name", "bad_name"
            )
        if name in targets:
            hint = f"line {targets[name].place.line} gives that name too; rename one"
            raise place.error(f"duplicate target `{name}`", hint, "duplicate_key")
        body = defaults
        for layer in layers:
            body = _merged(layer, body)
        rule = _built_in_key("rule", body, known)
        for layer in layers if not rule else ():
            check_keys(layer, known.of_models or layer.keys, f"target `{name}`")
        if "variants" not in known.of_plugins:  # So that editing one variant leaves the others as they are.
            body.value.pop("variants", None)
        tags = tuple(dict.fromkeys(default_tags + [tag for layer in layers for tag in _tags(layer)]))
        own_keys = {key for layer in layers for key in layer.keys}
        targets[name] = Target(Label(package, name), folder, place, body, tags, own_keys, rule)
    return targets


def _with_variants(
    declared: YamlValue, defaults: YamlValue, known: KnownKeys
) -> Iterator[tuple[str, YamlValue, list[YamlValue]]]:
    """Each target's name and place, and the mappings that make it up, of which the last wins."""
    for name, body in declared.mapping("`targets`").items():
        body.mapping(f"target `{name}`")
        yield name, declared.keys[name], [body]
        variants = _built_in_key("variants", _merged(body, defaults), known)
        for suffix, changes in variants.mapping("`variants`").items() if variants else ():
            assert variants is not None
            if "variants" in changes.mapping(f"variant `{suffix}`"):
                raise changes.keys["variants"].error("a variant has no variants", "list each combination")
            yield f"{name}_{suffix}", variants.keys[suffix], [body, changes]


def _built_in_key(key: str, body: YamlValue, known: KnownKeys) -> YamlValue | None:
    value: YamlValue | None = body.value.get(key)
    return None if value is None or value.is_null or key in known.of_plugins else value


def _check_version(document: YamlValue) -> None:
    node = document.mapping("BUILD.yaml").get("version")
    if node and node.value not in map(str, range(1, FILE_VERSION + 1)):
        message = f"the file's `version` is {node.describe()}, and this modelbuild reads up to {FILE_VERSION}"
        raise node.error(message, "upgrade modelbuild, or remove the key", "newer_format")


def _merged(body: YamlValue, defaults: YamlValue) -> YamlValue:
    """A key replaces the default, except that two mappings are merged, one level deep."""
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
