"""BUILD.yaml's JSON Schema, made from the types of the installed plugins' options."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, get_args, get_origin

from modelbuild.api.options import File, PythonFile
from modelbuild.load.fields import Field, alternatives, user_fields
from modelbuild.load.packages import FILE_VERSION
from modelbuild.load.values import MAPPINGS, SEQUENCES, PythonMapping, is_settings, words_of
from modelbuild.plan.options import option_fields
from modelbuild.plan.sources import format_names
from modelbuild.plugins.registry import Registry

Schema = dict[str, Any]

# An editor types scalars by YAML's guess, and to it `2.10` is a number although it is read as text.
_TEXT = {"type": ["string", "number", "boolean"]}
_SCALARS: dict[Any, Schema] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"anyOf": [{"type": "number"}, {"type": "string", "pattern": r"^[-+]?[\d.]+[eE][-+]?\d+$"}]},
    type(None): {"type": "null"},
    File: {"type": "string"},
    Any: {},
    object: {},
}


def build_file_schema(registry: Registry) -> Schema:
    backends = registry.backends.entries
    options = {name: _object(option_fields(backend, registry)) for name, backend in backends.items()}
    any_option = _keys_of_any(options.values())
    repairs = {name for stage in registry.stages() for name in stage.repairs}
    partial = {"$ref": "#/definitions/defaults"}
    common = {
        "rule": _described(_words(sorted(registry.rules.entries)), "A target without one is a model."),
        "tags": _described(_one_or_many(_TEXT), "For --tags. `manual` keeps the target out of wildcards."),
        "variants": _described(
            {"type": ["object", "null"], "additionalProperties": partial},
            "Each adds the target NAME_VARIANT, with these keys changed.",
        ),
    }
    rules = {name: _object(user_fields(rule))["properties"] for name, rule in registry.rules.entries.items()}
    keys = {
        "source": _described(_source(registry), "A path, a label, or a mapping with `path`."),
        "backend": _described(_words(sorted(backends)), "What to build the source into."),
        "options": _described(_closed(any_option), "The backend's own options."),
        "passes": _described(
            _one_or_many(_pass(registry)), "Rewrites, each run where its format first appears."
        ),
        "repairs": _described(
            _closed(dict.fromkeys(sorted(repairs), _SCALARS[bool])), "`false` switches one off."
        ),
        **common,
        **{key: of_type(annotation) for key, annotation in registry.target_keys.entries.items()},
    }
    by_backend = [
        {
            "if": {"properties": {"backend": {"const": name}}, "required": ["backend"]},
            "then": {"properties": {"options": schema}},
        }
        for name, schema in options.items()
    ]
    by_rule = [
        {
            "if": {"properties": {"rule": {"const": name}}, "required": ["rule"]},
            "then": _closed({**own, **common}),
        }
        for name, own in rules.items()
    ]
    # Defaults and variants may hold the keys of any kind of target, and so may a target that inherits `rule`.
    of_any_kind = _closed({**{key: {} for own in rules.values() for key in own}, **keys})
    is_model = {"anyOf": [{"required": ["source"]}, {"required": ["backend"]}], "not": {"required": ["rule"]}}
    by_kind = [*by_backend, *by_rule, {"if": is_model, "then": _closed(dict.fromkeys(keys, True))}]
    workspace = {
        "defaults": _described(partial, "For every target, under each package's own."),
        "plugins": _described(_one_or_many({"type": "string"}), "Python files that are plugins."),
        "ignore": _described(_one_or_many({"type": "string"}), "Folders that wildcards do not enter."),
        **{key: of_type(annotation) for key, annotation in registry.workspace_keys.entries.items()},
    }
    target = {"$ref": "#/definitions/target"}
    sections = {
        "version": _described({"type": "integer", "minimum": 1, "maximum": FILE_VERSION}, "Of the format."),
        "workspace": _described(_closed(workspace), "Marks the root of the workspace."),
        "defaults": partial,
        "targets": {"type": ["object", "null"], "additionalProperties": target},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "BUILD.yaml",
        **_closed(sections),
        "definitions": {
            "target": {**of_any_kind, "allOf": by_kind},
            "python": _object(user_fields(PythonMapping)),
            "defaults": {**of_any_kind, **({"allOf": by_backend} if by_backend else {})},
        },
    }


def of_type(annotation: Any) -> Schema:
    choices = alternatives(annotation)
    if len(choices) > 1:
        return {"anyOf": [of_type(choice) for choice in choices]}
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in SEQUENCES:
        return _one_or_many(of_type(arguments[0]) if arguments else {})
    if origin in MAPPINGS:
        return {
            "type": ["object", "null"],
            "additionalProperties": of_type(arguments[1]) if arguments else {},
        }
    if annotation is PythonFile:
        return {"anyOf": [{"type": "string"}, {"$ref": "#/definitions/python"}]}
    if is_settings(annotation):
        fields = user_fields(annotation)
        shorthand = [of_type(fields[annotation.shorthand].type)] if hasattr(annotation, "shorthand") else []
        return _described({"anyOf": [_object(fields), *shorthand]}, summary_of(annotation))
    return _words(words) if (words := words_of(annotation)) else _SCALARS.get(annotation, _TEXT)


def summary_of(cls: Any) -> str:
    """The first paragraph of a class's own docstring. Without one, a dataclass invents its signature."""
    doc = inspect.cleandoc(vars(cls).get("__doc__") or "")
    return "" if doc.startswith(f"{cls.__name__}(") else " ".join(doc.partition("\n\n")[0].split())


def plain_default(field: Field) -> Any:
    """A default as JSON data, or None if it has no short form."""
    value = getattr(field.default, "value", field.default)
    return None if value is dataclasses.MISSING or not isinstance(value, str | int | float) else value


def _keys_of_any(objects: Iterable[Schema]) -> dict[str, Schema]:
    """Two of them may give one name different types."""
    keys: dict[str, list[Schema]] = {}
    for each in objects:
        for name, schema in each["properties"].items():
            if schema not in keys.setdefault(name, []):
                keys[name].append(schema)
    return {name: schemas[0] if len(schemas) == 1 else {"anyOf": schemas} for name, schemas in keys.items()}


def _source(registry: Registry) -> Schema:
    merged = _keys_of_any(_object(user_fields(importer)) for importer in registry.importers.entries.values())
    own: dict[str, Schema] = {"path": {"type": "string"}, "format": _words(format_names(registry))}
    via = _described({"type": "string"}, "A converter or a format that the route must pass through.")
    return {"anyOf": [{"type": "string"}, _closed({"via": via, **merged, **own})]}


def _pass(registry: Registry) -> Schema:
    passes = registry.passes.entries
    with_options = _closed({name: _object(user_fields(stage)) for name, stage in passes.items()})
    # A plugin of the workspace may bring passes that this schema has not seen.
    return {
        "anyOf": [
            {"type": "string", "examples": sorted(passes)},
            {**with_options, "additionalProperties": True},
        ]
    }


def _object(fields: Mapping[str, Field]) -> Schema:
    properties = {name: _described(of_type(field.type), field.help) for name, field in fields.items()}
    for name, field in fields.items():
        if plain_default(field) is not None:
            properties[name]["default"] = plain_default(field)
    return _closed(properties)


def _closed(properties: Mapping[str, Schema | bool]) -> Schema:
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
    }


def _words(words: Collection[Any]) -> Schema:
    """Editors complete from the list. The pattern, which can have no flags, allows any letter case."""
    spelled = (
        "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else re.escape(c) for c in str(word))
        for word in words
    )
    return {"anyOf": [{"enum": list(words)}, {"type": "string", "pattern": f"^({'|'.join(spelled)})$"}]}


def _one_or_many(item: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": item}, item]}


def _described(schema: Schema, description: str) -> Schema:
    return {**schema, **({"description": description} if description else {})}
