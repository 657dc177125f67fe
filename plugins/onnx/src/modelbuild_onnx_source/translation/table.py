"""The table of ops, and how a node's inputs and attributes become a function's arguments.

An op's signature says all that it accepts. Inputs go by position and attributes by name, so an attribute
with no parameter is refused. The annotation says what a parameter gets:

    Value, list[Value]      a tensor, or a sequence of them
    int, float, bool,
    Sequence[int], ...      plain numbers, so an input in this place must be constant
    Literal["a", "b"]       one of these words; any other is refused
    tf.DType                a type
    Body                    a subgraph, to call
    Site                    facts about the node itself

It returns a value or a tensor, a list for a sequence, or a tuple for several outputs.
"""

from __future__ import annotations

import collections.abc
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from modelbuild_onnx_source.translation.refusals import Misfit, NotConstant, Unsupported
from modelbuild_onnx_source.translation.values import Value

F = TypeVar("F", bound=Callable[..., Any])

#: A subgraph. It takes its inputs by position.
Body = Callable[..., list[Any]]


@dataclass(frozen=True)
class Loops:
    """What the target needs of loops."""

    #: Write out the turns of a loop whose length is known.
    unroll: bool = False
    #: The runtime has no tensor lists whose elements are of unknown size.
    static_lists: bool = False


@dataclass(frozen=True)
class Site:
    """The node that an op is translating."""

    opset: int
    #: How many outputs it declares, and how many, from the first, cover those that are used.
    outputs: int
    used_outputs: int
    loops: Loops


@dataclass(frozen=True)
class Op:
    function: Callable[..., Any]
    #: The first opset that it is right for.
    since: int
    #: For the docs.
    limits: str
    #: False if equal inputs can give other results, so that it must not be computed ahead of time.
    pure: bool

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, eval_str=True)

    @property
    def family(self) -> str:
        return self.function.__module__

    def kinds(self, name: str) -> tuple[Any, ...]:
        annotation = self.signature.parameters[name].annotation
        is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
        return typing.get_args(annotation) if is_union else (annotation,)

    def is_plain(self, name: str) -> bool:
        """Whether a parameter takes numbers, not tensors."""
        kind = self.kinds(name)[0]
        return kind in (int, float, bool) or typing.get_origin(kind) is collections.abc.Sequence

    def faults(self, attributes: Mapping[str, Any]) -> list[Unsupported]:
        """What is wrong with a node, whatever its inputs are."""
        faults = []
        for name, given in attributes.items():
            if name not in self.signature.parameters:
                faults.append(Unsupported(f"is not supported with the attribute `{name}`"))
            elif typing.get_origin(kind := self.kinds(name)[0]) is Literal and given not in kind.__args__:
                faults.append(Unsupported(f"is not supported with {name}={given!r}"))
        return faults

    def __call__(self, inputs: Sequence[Any], attributes: Mapping[str, Any], site: Site) -> tuple[Any, ...]:
        parameters = self.signature.parameters
        extra = {"site": site} if "site" in parameters else {}
        try:
            bound = self.signature.bind(*inputs, **attributes, **extra)
        except TypeError as error:
            raise Misfit(f"has the wrong inputs or attributes: {error}") from error
        for name, given in bound.arguments.items():
            if given is None and parameters[name].default is not inspect.Parameter.empty:
                bound.arguments[name] = parameters[name].default
            elif name not in attributes and self.kinds(name) == (Value,) and not _are_tensors(given):
                raise Misfit(f"needs a tensor for `{name}`")
            elif isinstance(given, Value) and self.is_plain(name):
                bound.arguments[name] = _numbers(name, given, self.kinds(name)[0])
            elif name in attributes and not isinstance(given, Value) and self.kinds(name)[0] is Value:
                bound.arguments[name] = Value(np.asarray(given))
        results = self.function(*bound.args, **bound.kwargs)
        return tuple(map(_as_value, results if isinstance(results, tuple) else (results,)))


def _are_tensors(given: Any) -> bool:
    return all(isinstance(each, Value) for each in (given if isinstance(given, tuple) else [given]))


def _numbers(name: str, value: Value, kind: Any) -> Any:
    if not value.is_constant:
        raise NotConstant(f"needs `{name}` to be constant")
    return kind(value.data.item()) if kind in (int, float, bool) else value.data.ravel().tolist()


def _as_value(result: Any) -> Any:
    return result if result is None or isinstance(result, Value | list) else Value(result)


#: By name, newest first. The name of an op outside ONNX's own domain starts with its domain.
OPS: dict[str, list[Op]] = {}


def op(*names: str, since: int = 1, limits: str = "", pure: bool = True) -> Callable[[F], F]:
    def register(function: F) -> F:
        for name in names:
            OPS.setdefault(name, []).append(Op(function, since, limits, pure))
            OPS[name].sort(key=lambda each: -each.since)
        return function

    return register


def find(name: str, opset: int) -> Op | None:
    return next((each for each in OPS.get(name, ()) if each.since <= opset), None)
