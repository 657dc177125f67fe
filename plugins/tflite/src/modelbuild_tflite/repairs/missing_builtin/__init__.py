"""An op that has no builtin is written in terms of ops that do, once the converter has refused it.

before: Atan(x)
after:  ATAN2(x, 1)
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from modelbuild_formats import Repair, listed
from modelbuild_tf.toolkit import Node, Program
from modelbuild_tflite.conversion.converter import Diagnostic
from modelbuild_tflite.conversion.diagnostics import about_tensor_lists
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.repairs.missing_builtin import (
    control_flow,
    elementwise,
    images,
    indexing,
    spectra,
    tables,
    variables,
)
from modelbuild_tflite.repairs.splicing import splice

#: Stands for every op on complex numbers.
_COMPLEX = "complex"

#: By op: rewrites a node, and says whether it could.
_REWRITES: dict[str, Callable[[Node], bool]] = {
    op: functools.partial(splice, expansion=expansion)
    for module in (control_flow, elementwise, images, indexing, variables)
    for op, expansion in module.EXPANSIONS.items()
} | control_flow.REWRITES


class MissingBuiltin(Repair[Conversion, str]):
    name = "missing_builtin"

    def find(self, conversion: Conversion) -> list[str]:
        return sorted(_suspects(conversion.refused))

    def rewrite(self, conversion: Conversion, suspects: Sequence[str]) -> str | None:
        # The converter may name further ops once the first are out of its way.
        tried: set[str] = set()
        expanded: list[str] = []
        while ops := _suspects(conversion.refused) - tried:
            tried |= ops
            if done := conversion.edit(functools.partial(_rewrite, ops=ops, refused=conversion.refused)):
                expanded += done
                conversion.attempt()
        conversion.expanded += expanded
        return f"wrote {listed(expanded, form='{}')} with builtin ops" if expanded else None


def _suspects(refused: Sequence[Diagnostic]) -> set[str]:
    """The ops to try rewriting. The converter does not always call them what the graph does."""
    ops = {each.op for each in refused}
    if any("einsum" in each.node.partition("@")[0].lower() for each in refused):
        ops.add("Einsum")
    if about_tensor_lists(refused):
        ops.add("TensorListGather")
    if any("complex<f32>" in each.message for each in refused):
        ops.add(_COMPLEX)
    ops |= {f"{prefix}{op}" for op in ops for prefix in ("Stateless", "Stateful")}
    return ops & {*_REWRITES, tables.FIND, _COMPLEX}


def _rewrite(program: Program, ops: set[str], refused: Sequence[Diagnostic]) -> list[str]:
    """Rewrite those of these ops that can be. Returns their types."""
    names = {each.node.partition("@")[0] for each in refused}
    done = {tables.FIND} if tables.FIND in ops and tables.rewrite(program) else set()
    if _COMPLEX in ops and spectra.rewrite(program):
        done |= {each.op for each in refused if "complex<f32>" in each.message}
    for node in program.nodes():
        # Most convolutions have a builtin as they are.
        is_wanted = node.op in ops & _REWRITES.keys() and (node.op != "Conv2D" or node.name in names)
        if is_wanted and _REWRITES[op := node.op](node):
            done.add(op.removeprefix("Stateless"))
    return sorted(done)
