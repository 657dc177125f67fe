"""From instructions back to the formula that they were compiled from, as a syntax tree."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from modelbuild_tf.lambdas.errors import Unreadable
from modelbuild_tf.lambdas.marshalled import Code
from modelbuild_tf.lambdas.opcodes import read_instructions

_BINARY: dict[str, type[ast.operator]] = {
    "+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "DIVIDE": ast.Div, "//": ast.FloorDiv,
    "%": ast.Mod, "**": ast.Pow, "@": ast.MatMult, "&": ast.BitAnd, "|": ast.BitOr, "^": ast.BitXor,
}  # fmt: skip
_COMPARISONS = (ast.Lt, ast.LtE, ast.Eq, ast.NotEq, ast.Gt, ast.GtE)


@dataclass(frozen=True)
class Formula:
    """Assignments, each to a name of its own, and a result."""

    steps: dict[str, ast.expr]
    result: ast.expr
    #: Python 2's `/`, which rounds integers down.
    floors_integers: bool

    def __str__(self) -> str:
        steps = [f"{name} = {ast.unparse(value)}" for name, value in self.steps.items()]
        return "; ".join([*steps, ast.unparse(self.result)])


def decompile(code: Code) -> Formula:
    version, instructions = read_instructions(code)
    stack = _Stack(code, version)
    try:
        for name, argument in instructions:
            if name == "RETURN_VALUE":
                return Formula(stack.steps, stack.pop(), any(each == "DIVIDE" for each, _ in instructions))
            stack.follow(name, argument)
    except (IndexError, KeyError, AttributeError, TypeError, ValueError) as error:
        raise Unreadable("it does something beyond a formula") from error
    raise Unreadable("it returns nothing")


def dotted_name(node: ast.expr) -> str | None:
    """`tf.nn.relu`, if that is all that the node is."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted_name(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


class _Stack:
    """Follows Python's stack, with the expression for each value in the value's place."""

    def __init__(self, code: Code, version: tuple[int, int]) -> None:
        self.steps: dict[str, ast.expr] = {}
        self._code, self._version = code, version
        self._stack: list[Any] = []
        self._locals: dict[str, ast.expr] = {name: ast.Name(name) for name in code.parameters}
        self._keywords: tuple[str, ...] = ()

    def pop(self) -> Any:
        return self._stack.pop()

    def follow(self, name: str, argument: int) -> None:
        """Follow an instruction that leaves no one new value. `_value` has the others."""
        stack = self._stack
        match name:
            case "STORE_FAST":
                local = self._code.local_names[argument]
                self._locals[local] = self._named(local, self.pop())
            case "UNPACK_SEQUENCE":
                whole = self._named("parts", self.pop())
                stack += [
                    ast.Subscript(whole, ast.Constant(index)) for index in reversed(range(min(argument, 256)))
                ]
            case "SWAP":
                stack[-1], stack[-argument] = stack[-argument], stack[-1]
            case "POP_TOP":
                if not dotted_name(dropped := self.pop()):
                    raise Unreadable(f"it runs `{ast.unparse(dropped)}` only for its effect")
            case "KW_NAMES":
                self._keywords = self._code.constants[argument]
            case "LIST_EXTEND":
                items = self.pop().elts
                stack[-argument].elts.extend(items)
            case _:
                stack.append(self._value(name, argument))

    def _value(self, name: str, argument: int) -> ast.expr:
        code = self._code
        match name:
            case "LOAD_CONST":
                return self._constant(code.constants[argument])
            case "LOAD_SMALL_INT":
                return ast.Constant(argument)
            case "LOAD_FAST":
                return self._locals[code.local_names[argument]]
            case "LOAD_GLOBAL":
                return ast.Name(code.names[argument])
            case "LOAD_DEREF":
                return ast.Name(
                    (code.local_names if self._version >= (3, 11) else code.closure_names)[argument]
                )
            case "LOAD_ATTR":
                return ast.Attribute(self.pop(), code.names[argument])
            case "IMPORT_FROM":
                return ast.Attribute(self._stack[-1], code.names[argument])
            case "IMPORT_NAME":
                (_, members), module = self._take(2), code.names[argument]
                return ast.Name(module if isinstance(members, ast.Tuple) else module.partition(".")[0])
            case "UNARY_NEGATIVE" | "UNARY_INVERT":
                return ast.UnaryOp(ast.USub() if name == "UNARY_NEGATIVE" else ast.Invert(), self.pop())
            case "COMPARE_OP":
                left, right = self._take(2)
                return ast.Compare(left, [_COMPARISONS[argument]()], [right])
            case "BUILD_TUPLE" | "BUILD_LIST":
                return (ast.Tuple if name == "BUILD_TUPLE" else ast.List)(self._take(argument))
            case "BUILD_SLICE":
                return _slice(*self._take(argument))
            case "[]" | "BINARY_SLICE":
                index = self.pop() if name == "[]" else _slice(*self._take(2))
                return ast.Subscript(self.pop(), index)
            case "SLICE0" | "SLICE1" | "SLICE2" | "SLICE3":
                upper, lower = (self.pop() if int(name[-1]) & bit else None for bit in (2, 1))
                return ast.Subscript(self.pop(), _slice(lower, upper))
            case "CALL" | "CALL_KW":
                return self._call(name, argument)
        left, right = self._take(2)
        return ast.BinOp(left, _BINARY[name](), right)

    def _call(self, name: str, count: int) -> ast.Call:
        if self._version < (3, 6):  # Each keyword's name lies on the stack before its value.
            pairs = self._take(count // 256 * 2)
            keywords, values = [each.value for each in pairs[::2]], self._take(count % 256) + pairs[1::2]
        else:
            keywords = [each.value for each in self.pop().elts] if name == "CALL_KW" else list(self._keywords)
            values, self._keywords = self._take(count), ()
        first = len(values) - len(keywords)
        named = [ast.keyword(str(key), value) for key, value in zip(keywords, values[first:], strict=True)]
        return ast.Call(self.pop(), values[:first], named)

    def _take(self, count: int) -> list[Any]:
        return [self.pop() for _ in range(count)][::-1]

    def _named(self, wanted: str, value: ast.expr) -> ast.expr:
        """A name for a value that may be used twice. A name is never given to a second value."""
        if dotted_name(value):
            return value
        while wanted in (*self.steps, *self._code.parameters, *self._code.names, *self._code.closure_names):
            wanted += "_"
        self.steps[wanted] = value
        return ast.Name(wanted)

    def _constant(self, value: Any, depth: int = 0) -> ast.expr:
        if isinstance(value, Code) or depth > 3:
            raise Unreadable("it has an inner function, a comprehension or a deeply nested constant")
        if isinstance(value, slice):
            return _slice(
                *(self._constant(part, depth + 1) for part in (value.start, value.stop, value.step))
            )
        if isinstance(value, tuple):
            return ast.Tuple([self._constant(item, depth + 1) for item in value])
        return ast.Constant(value.decode() if isinstance(value, bytes) and self._version == (2, 7) else value)


def _slice(*parts: ast.expr | None) -> ast.Slice:
    return ast.Slice(
        *(None if isinstance(part, ast.Constant) and part.value is None else part for part in parts)
    )
