"""What a program's JSON may hold. Text that no rule here allows is refused."""

from __future__ import annotations

import ast
import contextlib
import importlib
import keyword
import re
from typing import Any

import torch

from modelbuild_formats import gist

_NAMESPACES = ("aten", "prims", "quantized_decomposed", "torchvision")
_CONTROL_FLOW = ("cond", "while_loop", "map_impl", "scan", "wrap_with_set_grad_enabled", "wrap_with_autocast")
_ARITHMETIC = re.compile(
    r"_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|eq|ne|lt|le|gt|ge|and_|or_|[lr]shift)"
    r"|math\.(trunc|floor|ceil)|torch\.(sym_(int|float|ite|max|min|not|sum)|_?sym_sqrt)"
    r"|torch\.ops\.higher_order\.(" + "|".join(_CONTROL_FLOW) + ")"
)
_SYMPY_NAMES = re.compile(
    r"[a-z]{1,3}\d+|Symbol|Integer|Float|Rational|Add|Mul|Pow|Max|Min|Abs|floor|ceiling|oo|int_oo|true|false"
    r"|And|Or|Not|Eq|Ne|Equality|Unequality|(Strict)?(Less|Greater)Than|Piecewise|ExprCondPair|Where|Identity"
    r"|(Floor|Ceil|Clean|IntTrue|FloatTrue)Div|(Python)?Mod|ModularIndexing|(Ceil|Floor|Trunc|Round)ToInt"
    r"|(Trunc)?ToFloat|RoundDecimal|[LR]Shift|PowByNatural|FloatPow|OpaqueUnaryFn_sqrt"
)
_SYMPY_TEXT = re.compile(r"[a-z]{1,3}\d+|-?\d+\.?\d*(e[-+]?\d{1,3})?")
_SYMPY_SYNTAX = (ast.Expression, ast.Call, ast.keyword, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare)
# These end up between quotes in generated code, and name attributes of modules.
_ATTRIBUTE_PATH = re.compile(r"(?!(.*\.)?__\w+__(\.|$))[\w .:/+@#()\[\]-]*")
_MODULE_STACK = re.compile(r"[\w .,;:/+@#()\[\]'<>-]*")
_WORD = re.compile(r"[\w.+-]*")
_PATH_KEYS = ("parameter_name", "buffer_name", "tensor_constant_name", "user_input_name")


class Refused(Exception):
    """Completes the sentence "The file ..."."""


class UnknownOperators(Exception):
    """Its arguments are their names."""


def vetted(data: Any) -> Any:
    """A copy for the CPU, without the paths of the machine that wrote it."""
    unknown: set[str] = set()
    copy = _vetted(data, "", unknown)
    if unknown:
        raise UnknownOperators(*sorted(unknown))
    return copy


def require_attribute_path(text: str) -> None:
    _require(_ATTRIBUTE_PATH.fullmatch(text), "the name", text)


def _vetted(value: Any, key: str, unknown: set[str]) -> Any:
    if key in ("as_custom_obj", "custom_obj"):
        raise Refused("holds a custom object")
    if key in ("device", "as_device") and value:
        return {"type": "cpu", "index": None}
    if key == "metadata":
        stack = value.get("nn_module_stack", "")
        return {"nn_module_stack": stack} if stack and _MODULE_STACK.fullmatch(stack) else {}
    if isinstance(value, dict):
        for name in value if key != "range_constraints" else ():  # Those are only looked up.
            _require(name.isidentifier(), "the name", name)
        return {name: _vetted(item, name, unknown) for name, item in value.items()}
    if isinstance(value, list):
        return [_vetted(item, key, unknown) for item in value]
    if isinstance(value, str):
        _vet_text(value, key, unknown)
    return value


def _vet_text(text: str, key: str, unknown: set[str]) -> None:
    if key in ("target", "as_operator"):
        if not (_ARITHMETIC.fullmatch(text) or _is_tensor_operator(text)):
            unknown.add(text)
    elif key == "expr_str":
        _require(_is_size_expression(text), "the expression", text)
    elif key in ("name", "as_name"):
        _require(not text or (text.isidentifier() and not keyword.iskeyword(text)), "the name", text)
    elif key in _PATH_KEYS:
        require_attribute_path(text)
    elif key not in ("as_string", "as_strings"):  # Generated code quotes those with `repr`.
        _require(_WORD.fullmatch(text), f"the {key}", text)


def _is_tensor_operator(text: str) -> bool:
    match = re.fullmatch(rf"torch\.ops\.({'|'.join(_NAMESPACES)})\.(\w+)\.(\w+)", text)
    if not match:
        return False
    namespace, name, overload = match.groups()
    if namespace == "torchvision":
        with contextlib.suppress(ImportError):
            importlib.import_module("torchvision")
    operator = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
    return isinstance(operator, torch._ops.OpOverload) and not any(
        argument.name == "filename" for argument in operator._schema.arguments
    )


def _is_size_expression(text: str) -> bool:
    """SymPy evaluates it as Python, and any text inside it likewise."""
    if not re.fullmatch(r"[\w (),=.'*/+<>&|~%!-]*", text, re.ASCII):
        return False
    try:
        nodes = list(ast.walk(ast.parse(text, mode="eval")))
    except (SyntaxError, ValueError):
        return False
    return all(map(_is_arithmetic, nodes))


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return bool(_SYMPY_NAMES.fullmatch(node.id))
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float) or bool(_SYMPY_TEXT.fullmatch(str(node.value)))
    # Joining or repeating text would make an expression that was never vetted.
    if isinstance(node, ast.BinOp) and any(_is_text(side) for side in (node.left, node.right)):
        return False
    return isinstance(node, (*_SYMPY_SYNTAX, ast.operator, ast.unaryop, ast.cmpop))


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _require(holds: object, what: str, text: str) -> None:
    if not holds:
        raise Refused(f"has {what} {gist(repr(text), 80)}, which PyTorch does not write")
