"""An op that has no builtin is written in terms of ops that do, once the converter has refused it.

before: Atan(x)
after:  ATAN2(x, 1)
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from modelbuild_formats import Repair, listed
from modelbuild_tf.toolkit import EXPANSIONS, Node, Program, splice
from modelbuild_tflite.conversion.converter import Diagnostic
from modelbuild_tflite.conversion.diagnostics import about_tensor_lists
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.repairs.missing_builtin import (
    bits,
    colours,
    control_flow,
    elementwise,
    images,
    indexing,
    lists,
    long_integers,
    narrow_types,
    pooling,
    reductions,
    spectra,
    tables,
    variables,
)

_MOST_ROUNDS = 5
#: Stands for every op on complex numbers.
_COMPLEX = "complex"
#: Stands for the ops on a list that grows.
_GROWING_LIST = "TensorArray"

_EXPANSIONS = EXPANSIONS | {
    op: expansion
    for module in (
        bits,
        colours,
        control_flow,
        elementwise,
        images,
        indexing,
        long_integers,
        pooling,
        reductions,
        variables,
    )
    for op, expansion in module.EXPANSIONS.items()
}
#: By op: rewrites a node, and says whether it could. These come second to an expansion.
_REWRITES: dict[str, Callable[[Node], bool]] = control_flow.REWRITES | narrow_types.REWRITES


class MissingBuiltin(Repair[Conversion, str]):
    name = "missing_builtin"

    def find(self, conversion: Conversion) -> list[str]:
        return sorted(_suspects(conversion.refused))

    def rewrite(self, conversion: Conversion, suspects: Sequence[str]) -> str | None:
        # The converter may name further ops once the first are out of its way, or refuse their stand-ins.
        expanded: list[str] = []
        for _ in range(_MOST_ROUNDS):
            ops = _suspects(conversion.refused)
            done = ops and conversion.edit(functools.partial(_rewrite, ops=ops, refused=conversion.refused))
            if not done:
                break
            expanded += done
            conversion.attempt()
        conversion.expanded += expanded
        return f"wrote {listed(expanded, form='{}')} with builtin ops" if expanded else None


def _suspects(refused: Sequence[Diagnostic]) -> set[str]:
    """The ops to try rewriting. The converter does not always call them what the graph does."""
    ops = {each.op for each in refused}
    if any("einsum" in each.node.partition("@")[0].lower() for each in refused):
        ops.add("Einsum")
    if "Relu6" in ops:
        ops.add("Minimum")
    if about_tensor_lists(refused):
        ops |= {"TensorListGather", _GROWING_LIST}
    if any("complex<f32>" in each.message for each in refused):
        ops.add(_COMPLEX)
    ops |= {f"{prefix}{op}" for op in ops for prefix in ("Stateless", "Stateful")}
    return ops & {*_EXPANSIONS, *_REWRITES, tables.FIND, _COMPLEX, _GROWING_LIST}


def _rewrite(program: Program, ops: set[str], refused: Sequence[Diagnostic]) -> list[str]:
    """Rewrite those of these ops that can be. Returns their types."""
    names = {each.node.partition("@")[0] for each in refused}
    done = {tables.FIND} if tables.FIND in ops and tables.rewrite(program) else set()
    if _COMPLEX in ops and spectra.rewrite(program):
        done |= {each.op for each in refused if "complex<f32>" in each.message}
    if _GROWING_LIST in ops and lists.rewrite(program):
        done.add(_GROWING_LIST)
    for node in program.nodes() if "BitwiseAnd" in ops else ():
        if node.op in ("ArgMax", "ArgMin") and bits.ignore_sign_of_zero(node):
            done.add(node.op)
    for node in program.nodes():
        # Most convolutions have a builtin as they are.
        is_wanted = (op := node.op) in ops and (op != "Conv2D" or node.name in names)
        if is_wanted and _rewrite_node(node):
            done.add(op.removeprefix("Stateless"))
    return sorted(done)


def _rewrite_node(node: Node) -> bool:
    if node.op in _EXPANSIONS and splice(node, _EXPANSIONS[node.op]):
        return True
    return node.op in _REWRITES and _REWRITES[node.op](node)
