"""What a plugin must get right before anything of it is used."""

from __future__ import annotations

import dataclasses
import itertools
import traceback
from collections.abc import Iterable
from typing import Any

from modelbuild.api import hookspecs
from modelbuild.api.errors import BuildError, did_you_mean
from modelbuild.api.planning import Backend
from modelbuild.api.rules import Rule
from modelbuild.api.stages import Converter, Importer, Pass, Stage

_HOOKS = {name: hook for name, hook in vars(hookspecs).items() if name.startswith("modelbuild_")}
# A stage of the first release may have an option named `requires`.
_CLASS_ATTRIBUTES = Stage.__annotations__.keys() - {"requires"}


def describe(error: BaseException) -> str:
    if isinstance(error, BuildError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, BuildError):
        return f"{error.message}; {error.hint}" if error.hint else error.message
    lines = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" at {lines[0].filename}:{lines[0].lineno}" if lines else ""
    return f"{type(error).__name__}{place}: {error}"


def check_plugin(plugin: Any) -> None:
    wanted = getattr(plugin, "modelbuild_api", hookspecs.API_VERSION)
    if wanted not in range(1, hookspecs.API_VERSION + 1):
        message = (
            f"it needs version {wanted!r} of the plugin API, and this modelbuild has {hookspecs.API_VERSION}"
        )
        raise BuildError(message, hint="upgrade modelbuild")
    for name in dir(plugin):
        function = getattr(plugin, name)
        marks = getattr(function, "modelbuild_impl", None)
        if not hasattr(function, "__code__") or (marks is None and not name.startswith("modelbuild_")):
            continue
        hook = (marks or {}).get("specname") or name
        if hook not in _HOOKS:
            if (marks or {}).get("optionalhook"):
                continue
            raise BuildError(f"there is no hook `{hook}`", hint=did_you_mean(hook, _HOOKS))
        if marks is None:
            raise BuildError(f"`{name}` is not marked as a hook", hint="put @hookimpl above it")
        allowed = _arguments(_HOOKS[hook])
        for argument in _arguments(function):
            if argument not in (*allowed, "self"):
                raise BuildError(
                    f"`{hook}` has no argument `{argument}`", hint=did_you_mean(argument, allowed)
                )


def check_stage(stage: Any, base: type[Stage] = Stage) -> None:
    if not (isinstance(stage, type) and issubclass(stage, base)):
        raise BuildError(f"{stage!r} is not a subclass of {base.__name__}")
    if not isinstance(getattr(stage, "name", None), str):
        raise BuildError(f"{stage.__name__} has no `name`", hint='give it one like "acme.export"')
    _check_is_dataclass(stage, base)
    options = {field.name for field in dataclasses.fields(stage)}
    for name in sorted(options & _CLASS_ATTRIBUTES):
        message = f"{stage.__name__}: the annotation on `{name}` makes it a user's option"
        raise BuildError(message, hint="remove the annotation")
    needed = "produces" if issubclass(stage, Importer) else "consumes" if base is not Stage else "name"
    if not getattr(stage, needed):
        raise BuildError(f"{stage.name} does not say what format it `{needed}`")
    if issubclass(stage, Converter) and stage.produces in ("", stage.consumes):
        hint = "give the format that it `produces`; a rewrite within one format is a Pass"
        raise BuildError(f"the converter {stage.name} leads to no other format", hint=hint)
    for attribute in {"tools", "preload", "writes", "repairs", "requires"} - options:
        if isinstance(getattr(stage, attribute), str):
            raise BuildError(f"{stage.name}: `{attribute}` is text, not a tuple", hint="add a comma")


def check_backend(backend: Any) -> None:
    if not isinstance(backend, Backend) or not backend.exporters:
        raise BuildError(f"{backend!r} is not a Backend with exporters")
    for exporter in backend.exporters:
        check_stage(exporter)
    for stage in backend.passes:
        check_stage(stage, Pass)
    if type(backend).plan is Backend.plan:
        for first, second in itertools.pairwise(backend.exporters):
            if (produced := first.produces or first.consumes) != second.consumes:
                raise BuildError(
                    f"the formats of backend `{backend.name}` do not connect: {first.name} produces "
                    f"`{produced}`, but {second.name} consumes `{second.consumes}`"
                )


def check_rule(rule: Any) -> None:
    if not (isinstance(rule, type) and issubclass(rule, Rule) and isinstance(getattr(rule, "name", 0), str)):
        raise BuildError(f"{rule!r} is not a subclass of Rule with a `name`")
    _check_is_dataclass(rule, Rule)


def _check_is_dataclass(cls: type, base: type) -> None:
    own = vars(cls)
    if "__dataclass_fields__" not in own and any(
        not hasattr(base, n) for n in own.get("__annotations__", ())
    ):
        raise BuildError(f"{cls.__name__} has fields", hint="put @dataclass(frozen=True) above it")


def check_needs(backend: Backend, needs: Iterable[str], stages: Iterable[type[Stage]]) -> None:
    """One importer or converter may lack a need, but one that none has is a mistake."""
    known = {name for stage in stages for name in stage.__dataclass_fields__}
    for need in sorted(set(needs) - known):
        message = f"the plan of backend `{backend.name}` needs `{need}`, which no importer can provide"
        raise BuildError(message, hint=did_you_mean(need, known), code="plugin_fault")


def _arguments(function: Any) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]  # type: ignore[no-any-return]
