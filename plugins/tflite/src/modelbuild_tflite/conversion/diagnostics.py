"""Turns what the converter says into one short error, or into warnings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_tflite.conversion.converter import Diagnostic

_FLEX_HINT = "set `options: {flex_ops: true}` if your app links the Flex delegate"
_HINTS = {
    "ERROR_NEEDS_FLEX_OPS": _FLEX_HINT,
    "ERROR_NEEDS_CUSTOM_OPS": "set `options: {custom_ops: true}` if your app registers its own kernels",
}
#: Types that many builtins lack, by how MLIR writes them.
_RARE_TYPES = {"tf_type.string": "string", "complex<": "complex", "f64>": "float64", "f16>": "16-bit floats"}
_SHIPPED_KERNELS = {"AudioSpectrogram", "Mfcc", "TFLite_Detection_PostProcess"}
_VARIABLE_OPS = {"AssignVariableOp", "ReadVariableOp", "VarHandleOp"}
_MESSAGE_LIMIT = 400


def explain(
    diagnostics: Sequence[Diagnostic],
    list_faults: Sequence[Diagnostic],
    expanded: Sequence[str],
    unsized: Sequence[str],
) -> BuildError:
    """One error for the last attempt, an earlier one's faults of lists, and the ops since rewritten."""
    unsupported = [each for each in diagnostics if each.code in _HINTS]
    if any(each.op.startswith("Resource") for each in unsupported):
        # One op on a variable that has no builtin makes the converter refuse all the others.
        unsupported = [each for each in unsupported if each.op not in _VARIABLE_OPS]
    sizing = f"give {listed(unsized)} a shape under `source.inputs`, or " if unsized else ""
    if any(not each.op.startswith(("TensorList", "EmptyTensorList")) for each in unsupported):
        return _unsupported_ops(unsupported, expanded, sizing)
    if list_faults:
        return BuildError(
            f"the TFLite converter cannot give a loop's results a fixed size: {_cause(list_faults)}",
            hint=f"{sizing or 'give each TensorArray a fixed size and element shape, or '}{_FLEX_HINT}",
            code="dynamic_loop",
        )
    if unsupported:
        return _unsupported_ops(unsupported, expanded, sizing)
    return BuildError(
        f"the TFLite converter failed: {_cause(diagnostics)}",
        hint=f"{sizing}see the model after each of the converter's passes with `--dump-ir DIR`",
        code="conversion_failed",
    )


def about_tensor_lists(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Failures to turn the lists in which loops collect results into tensors."""
    uncoded = (each for each in diagnostics if each.code not in _HINTS)
    return [each for each in uncoded if re.search("TensorList|tensor list", _first_sentence(each.message))]


def warnings(printed: Iterable[str]) -> list[str]:
    """The converter's remarks on the model. Its log lines are about itself."""
    found = (re.search(r"(?:^|\): )warning: (.+)", line) for line in printed)
    return list(dict.fromkeys(f"converter: {_first_sentence(match[1])}" for match in found if match))


def _unsupported_ops(diagnostics: Sequence[Diagnostic], expanded: Sequence[str], sizing: str) -> BuildError:
    by_op: dict[str, list[Diagnostic]] = {}
    for diagnostic in sorted(diagnostics, key=lambda each: (each.op, each.node)):
        by_op.setdefault(diagnostic.op, []).append(diagnostic)
    lines = [_uses(op, uses) for op, uses in by_op.items()]
    # Several ops are named first, since a terminal shows only the first few lines.
    ops, places = (lines[0], []) if len(lines) == 1 else (", ".join(by_op), lines)
    solved = [op for op in expanded if op not in by_op]
    aside = f"; nor for {listed(solved, form='{}')}, which can be rewritten" if solved else ""
    codes = [code for code in _HINTS if any(each.code == code for each in diagnostics)]
    options = ", and ".join(_HINTS[code] for code in codes)
    if by_op.keys() <= _SHIPPED_KERNELS:
        options = "set `options: {custom_ops: true}`: LiteRT has its own kernels for them"
    if all(" on float64" in line for line in lines):
        fix = "compute in float32"
    else:
        fix = f"{sizing * _may_lack_shapes(by_op)}replace the layer{'s' * (len(diagnostics) > 1)}"
    return BuildError(
        "\n".join([f"cannot become TFLite: no builtin op for {ops}{aside} [{', '.join(codes)}]", *places]),
        hint=f"{fix}, or {options}",
        code=codes[0].removeprefix("ERROR_").lower(),
    )


def _may_lack_shapes(ops: Iterable[str]) -> bool:
    """Whether any has a builtin that needs to know its operands' ranks or channels."""
    return any(re.search("Conv|MatMul|Einsum|Slice|BatchNorm|Resize|Transpose|Pad", op) for op in ops)


def _uses(op: str, uses: Sequence[Diagnostic]) -> str:
    """`Exp on complex (node model/exp, model.py:12, and 2 more)`. A builtin may lack just that type."""
    operand_types = uses[0].message.rpartition(" : (")[2].partition("->")[0]
    rare_type = next((f" on {name}" for text, name in _RARE_TYPES.items() if text in operand_types), "")
    others = [f"and {len(uses) - 1} more"] if len(uses) > 1 else []
    return op + rare_type + _place(uses[0], *others)


def _cause(diagnostics: Sequence[Diagnostic]) -> str:
    """The converter reports a cause and each failure that follows from it, in no fixed order."""
    cause = min(diagnostics, key=lambda each: (not each.node, "failed to" in each.message, each.message))
    code = "" if cause.code == "UNKNOWN" else f" [{cause.code}]"
    return _first_sentence(cause.message) + _place(cause) + code


def _place(diagnostic: Diagnostic, *more: str) -> str:
    node = diagnostic.node and f"node {diagnostic.node.partition('@')[0]}"
    text = ", ".join(filter(None, (node, diagnostic.source, *more)))
    return text and f" ({text})"


def _first_sentence(message: str) -> str:
    line = next(iter(message.strip().splitlines()), "it gives no reason")
    line = re.sub(r"^.*?error: (loc\(.*?\): )?", "", line)
    line = re.split(r": %\d+(:\d+)? = | Please consider| during TF Lite transformation", line)[0]
    return line if len(line) <= _MESSAGE_LIMIT else line[:_MESSAGE_LIMIT] + "..."
