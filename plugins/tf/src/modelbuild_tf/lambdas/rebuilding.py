"""From a formula to a function that computes it with `library` alone."""

from __future__ import annotations

import ast
import base64
import inspect
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.lambdas import library
from modelbuild_tf.lambdas.decompiling import Formula, decompile, dotted_name
from modelbuild_tf.lambdas.errors import Unreadable
from modelbuild_tf.lambdas.marshalled import read_code

_MOST_CODE_BYTES = 1 << 16
#: Of a list that `*` repeats, and of the bits in a power of integers.
_MOST_ITEMS = 1 << 12

#: Computes one expression from the values of the names.
_Term = Callable[[Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Rebuilt:
    #: As Python would write it.
    text: str
    function: Callable[..., Any]

    def with_errors_as(self, explain: Callable[[Exception], Exception]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return self.function(*arguments, **keywords)
            except Exception as error:
                raise explain(error) from error

        # Keras passes `training` and `mask` only to a function that has them.
        plain = tf.autograph.experimental.do_not_convert(call)
        plain.__signature__ = call.__signature__ = inspect.signature(self.function)  # type: ignore[attr-defined]
        return plain  # type: ignore[no-any-return]


def rebuild(saved: Sequence[Any], module: str, package: str) -> Rebuilt:
    """`saved` is what Keras keeps of a function: its code as text, its defaults and its closure."""
    try:
        text, defaults, closure = saved[0], _items(saved[1]), _items(saved[2])
        # Before 2.1, Keras wrote the bytes as they are.
        data = text.encode("raw_unicode_escape") if "\0" in text else base64.b64decode(text)
    except (IndexError, TypeError, ValueError) as error:
        raise Unreadable("its bytecode is damaged") from error
    if len(data) > _MOST_CODE_BYTES:
        raise Unreadable("it is too long")
    code = read_code(data)
    # Keras 2 saves the code of a library's function too, or of a wrapper that has it in its closure.
    for name in (code.name, *(value for value in closure if isinstance(value, str))):
        if library.public_name(module, name, package):
            return rebuild_library_function(module, name, package)
    if "op_dispatch_handler" in (value for value in closure if isinstance(value, str)):
        raise Unreadable(f"it is a function of `{module}`, and Keras did not save which")
    if code.has_other_parameters:
        raise Unreadable("it has `*` among its parameters")
    try:
        formula = decompile(code)
        given = dict(zip(code.closure_names, closure, strict=True))
        return Rebuilt(
            str(formula), _function(formula, _signature(code.parameters, defaults), given, package)
        )
    except (ValueError, RecursionError) as error:
        raise Unreadable("its bytecode is damaged") from error


def rebuild_library_function(module: str, name: str, package: str) -> Rebuilt:
    if not (public := library.public_name(module, name, package)):
        raise Unreadable(f"`{name}` of `{module}` is not among the functions that are known to be pure")
    return Rebuilt(public, library.function(public, package))


def _items(saved: Any) -> list[Any]:
    """A saved tuple, with the tuples and arrays in it as they were."""
    return [_unmarked(item) for item in _unmarked(saved) or ()]


def _unmarked(value: Any) -> Any:
    if not isinstance(value, dict) or "class_name" not in value:
        return value
    settings = value.get("config") or {}
    if value["class_name"] == "__tuple__":
        items = value.get("items") or (settings.get("value", ()) if isinstance(settings, dict) else settings)
        return tuple(map(_unmarked, items))
    if value["class_name"] in ("__numpy__", "__tensor__"):
        return np.array(settings["value"], settings["dtype"])
    raise Unreadable(f"it uses a saved `{value['class_name']}`")


def _signature(names: Sequence[str], defaults: Sequence[Any]) -> inspect.Signature:
    values = [*[inspect.Parameter.empty] * (len(names) - len(defaults)), *defaults]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    pairs = zip(names, values, strict=True)
    return inspect.Signature([inspect.Parameter(name, kind, default=value) for name, value in pairs])


def _function(
    formula: Formula, signature: inspect.Signature, closure: Mapping[str, Any], package: str
) -> Callable[..., Any]:
    terms = _Terms({*signature.parameters, *closure, *formula.steps}, package, formula.floors_integers)
    steps = {name: terms.of(value) for name, value in formula.steps.items()}
    result = terms.of(formula.result)

    def function(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        values = {**closure, **bound.arguments}
        for name, step in steps.items():
            values[name] = step(values)
        return result(values)

    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


@dataclass(frozen=True)
class _Terms:
    """Makes the term for an expression. Whatever is not allowed fails here, before any term is used."""

    variables: Collection[str]
    package: str
    floors_integers: bool

    def of(self, node: ast.expr | None) -> _Term:
        if node is not None and (name := self._global_name(node)):
            try:
                known = library.constant(name)
            except KeyError:
                raise Unreadable(f"it uses `{name}`, whose value is not in the file") from None
            return lambda values: known
        match node:
            case None:
                return lambda values: None
            case ast.Constant(value):
                return lambda values: value
            case ast.Name(variable):
                return operator.itemgetter(variable)
            case ast.Tuple(items) | ast.List(items):
                kind = tuple if isinstance(node, ast.Tuple) else list
                return self._applied(lambda *parts: kind(parts), *items)
            case ast.Slice(lower, upper, step):
                return self._applied(slice, lower, upper, step)
            case ast.Subscript(whole, index):
                return self._applied(operator.getitem, whole, index)
            case ast.Attribute(owner, attribute) if attribute in library.ATTRIBUTES:
                return self._applied(operator.attrgetter(attribute), owner)
            case ast.UnaryOp(op, operand):
                return self._applied(_OPERATORS[type(op)], operand)
            case ast.BinOp(left, ast.Div(), right) if self.floors_integers:
                return self._applied(_classic_division, left, right)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._applied(_OPERATORS[type(op)], left, right)
            case ast.Call(ast.Attribute(owner, method), [], []) if method in library.METHODS:
                return self._applied(operator.methodcaller(method), owner)
            case ast.Call():
                return self._call(node)
        raise Unreadable(f"it uses `{ast.unparse(node)}`")

    def _global_name(self, node: ast.expr) -> str | None:
        name = dotted_name(node)
        return name if name and name.split(".")[0] not in self.variables else None

    def _applied(self, function: Callable[..., Any], *operands: ast.expr | None) -> _Term:
        terms = [self.of(operand) for operand in operands]
        return lambda values: function(*(term(values) for term in terms))

    def _call(self, call: ast.Call) -> _Term:
        function = (name := self._global_name(call.func)) and library.function(name, self.package)
        if not function:
            raise Unreadable(f"it calls `{ast.unparse(call.func)}`, which is not a known op")
        arguments = [self.of(argument) for argument in call.args]
        # TensorFlow 1 spelled it `keep_dims`.
        keywords = {
            str(each.arg).replace("keep_dims", "keepdims"): self.of(each.value) for each in call.keywords
        }
        return lambda values: function(
            *(term(values) for term in arguments), **{key: term(values) for key, term in keywords.items()}
        )


def _classic_division(left: Any, right: Any) -> Any:
    are_whole = (
        isinstance(each, int) or (tf.is_tensor(each) and each.dtype.is_integer) for each in (left, right)
    )
    return left // right if all(are_whole) else left / right


def _product(left: Any, right: Any) -> Any:
    for items, count in ((left, right), (right, left)):
        if isinstance(items, str | bytes | list | tuple) and isinstance(count, int):
            _refuse_huge(len(items) * count)
    if isinstance(left, int) and isinstance(right, int):
        _refuse_huge(left.bit_length() + right.bit_length())
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        _refuse_huge(base.bit_length() * exponent)
    return base**exponent


def _refuse_huge(size: int) -> None:
    if size > _MOST_ITEMS:
        raise OverflowError("a constant in it is too large")


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: _product, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: _power, ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.USub: operator.neg, ast.Invert: operator.invert,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
