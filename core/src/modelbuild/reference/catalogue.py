"""What the installed plugins offer, as data for `build plugins`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args, get_origin

from modelbuild.api.options import File, PythonFile
from modelbuild.api.planning import Backend
from modelbuild.api.stages import Stage
from modelbuild.load.fields import Field, alternatives, user_fields
from modelbuild.load.values import MAPPINGS, SEQUENCES, is_settings, words_of
from modelbuild.plan.options import option_fields
from modelbuild.plan.routes import leading_to
from modelbuild.plugins.registry import Registry
from modelbuild.plugins.tools import tool_name
from modelbuild.reference.schema import plain_default, summary_of

_TYPE_NAMES = {bool: "bool", int: "int", float: "number", File: "path", PythonFile: "Python file", Any: "any"}


def catalogue(registry: Registry) -> dict[str, Any]:
    def stage(cls: type[Stage]) -> dict[str, Any]:
        return {
            "name": cls.name,
            "plugin": registry.owner(cls.__module__),
            "module": cls.__module__,
            "summary": summary_of(cls),
            "consumes": cls.consumes,
            "produces": cls.produces or cls.consumes,
            # These may be properties, which only an instance can answer.
            "tools": [tool_name(tool) for tool in _constant(cls, "tools")],
            **{name: list(_constant(cls, name)) for name in ("environment", "repairs")},
            **({"formats": list(cls.formats)} if hasattr(cls, "formats") else {}),
            "options": list(_options(user_fields(cls))),
        }

    def stages_of(backend: Backend) -> Iterable[type[Stage]]:
        return dict.fromkeys((*backend.passes, *leading_to(registry, backend.formats), *backend.exporters))

    def keys(entries: Mapping[str, Any]) -> list[dict[str, Any]]:
        return list(
            _options({key: Field(annotation, None, _help(annotation)) for key, annotation in entries.items()})
        )

    return {
        "plugins": [{"name": name, "origin": origin} for name, origin in registry.origins.items()],
        "faults": registry.faults,
        "backends": [
            {
                "name": name,
                "plugin": registry.backends.owners[name],
                "stages": [stage(cls) for cls in stages_of(backend)],
                "options": list(_options(option_fields(backend, registry))),
            }
            for name, backend in sorted(registry.backends.entries.items())
        ],
        **{
            kind: [stage(cls) for cls in getattr(registry, kind).entries.values()]
            for kind in ("importers", "converters", "passes", "runners", "inspectors")
        },
        "rules": [
            {
                "name": name,
                "plugin": registry.rules.owners[name],
                "summary": summary_of(rule),
                "options": list(_options(user_fields(rule))),
            }
            for name, rule in sorted(registry.rules.entries.items())
        ],
        "target_keys": keys(registry.target_keys.entries),
        "workspace_keys": keys(registry.workspace_keys.entries),
    }


def _constant(cls: type[Stage], name: str) -> Any:
    value = getattr(cls, name)
    return () if isinstance(value, property) else value


def _help(annotation: Any) -> str:
    return next((summary_of(choice) for choice in alternatives(annotation) if is_settings(choice)), "")


def _options(fields: Mapping[str, Field], prefix: str = "") -> Iterator[dict[str, Any]]:
    """Each field, followed by the fields inside it."""
    for name, field in fields.items():
        yield {
            "name": prefix + name,
            "type": _type_name(field.type),
            "default": plain_default(field),
            "help": field.help,
        }
        for choice in alternatives(field.type):
            is_mapping = get_origin(choice) in MAPPINGS
            for inner in alternatives(get_args(choice)[1]) if is_mapping else (choice,):
                if is_settings(inner):
                    yield from _options(user_fields(inner), f"{prefix}{name}.{'<name>.' * is_mapping}")


def _type_name(annotation: Any) -> str:
    choices = [choice for choice in alternatives(annotation) if choice is not type(None)]
    if len(choices) != 1:
        separator = ", " if all(map(words_of, choices)) else " or "
        return separator.join(dict.fromkeys(map(_type_name, choices)))
    (annotation,) = choices
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in SEQUENCES:
        return f"list of {_type_name(arguments[0])}" if arguments else "list"
    if is_settings(annotation) and hasattr(annotation, "shorthand"):
        return f"mapping or its {annotation.shorthand}"
    if origin in MAPPINGS or is_settings(annotation):
        return "mapping"
    return ", ".join(map(str, words_of(annotation))) or _TYPE_NAMES.get(annotation, "text")
