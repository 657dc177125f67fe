"""Computes both sides of a tiny branch, which is quicker than choosing, and can be vectorized.

"tf.If"(%c, %x) {then_branch = @f, else_branch = @g}    =>    "tf.SelectV2"(%c, f(%x), g(%x))
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import get_effects

from modelbuild_mlrt.analysis.costs import Costs
from modelbuild_mlrt.analysis.effects import Effects
from modelbuild_mlrt.analysis.loops import BOOLEAN
from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import body, functions, symbol_name, terminator
from modelbuild_mlrt.loop_forms import kinds
from modelbuild_mlrt.loop_forms.building import element_of, static_shape
from modelbuild_mlrt.translate.attributes import dtype_of
from modelbuild_tf.toolkit import IFS

#: About what the branch itself would cost.
_MOST_COST = 10_000
_MOST_OPS = 24
#: These cannot fail if their other operands are constants, which shape inference has then checked.
_WITH_SETTINGS = {"StridedSlice", *kinds.ALONG_AXES, *kinds.RESHAPES}
_SAFE = {"BiasAdd", *_WITH_SETTINGS, *kinds.ELEMENTWISE, *kinds.PRODUCTS}


def branches_to_selects(module: ModuleOp) -> None:
    by_name = functions(module)
    # Inner branches come first.
    for op in [op for op in module.walk() if tf.kind_of(op) in IFS]:
        sides = [by_name[symbol_name(op.attributes[name])] for name in ("then_branch", "else_branch")]
        first, second = ([static_shape(value) for value in terminator(side).operands] for side in sides)
        has_scalar_test = op.operands[0].type == BOOLEAN
        if has_scalar_test and first == second and None not in first and not Effects(module).of(op):
            _try_selecting(op, sides, Costs(module))


def _try_selecting(branch: Operation, sides: list[FuncOp], costs: Costs) -> None:
    """What the function has computed already, or both sides would, is computed once and may be any op."""
    merger = _Merger()
    block = branch.parent_block()
    assert block is not None
    for op in takewhile(lambda op: op is not branch, block.ops):
        merger.note(op)
    (first_ops, first), (second_ops, second) = (merger.copy(side, branch.operands[1:]) for side in sides)
    guessed = [op for op in first_ops ^ second_ops if op in merger.new and not tf.is_constant(op)]
    if (
        len(guessed) > _MOST_OPS
        or not all(map(_cannot_fail, guessed))
        or sum(map(costs.of, guessed)) > _MOST_COST
    ):
        for op in reversed(merger.new):
            op.erase()
        return
    selects = [
        tf.make("SelectV2", [branch.operands[0], *pair], [pair[0].type], T=element_of(pair[0]))
        for pair in zip(first, second, strict=True)
    ]
    Rewriter.replace_op(branch, [*merger.new, *selects], [each.results[0] for each in selects])


class _Merger:
    """Copies functions, without the ops that it has met: those of the same kind, attributes and operands."""

    def __init__(self) -> None:
        self.new: list[Operation] = []
        self._met: dict[object, Operation] = {}
        self._same: dict[SSAValue, SSAValue] = {}

    def note(self, op: Operation) -> None:
        first = self._met.setdefault(self._identity(op, op.operands), op)
        if get_effects(op) == set():
            self._same.update(zip(op.results, first.results, strict=True))

    def copy(self, side: FuncOp, arguments: Sequence[SSAValue]) -> tuple[set[Operation], list[SSAValue]]:
        """The ops that stand for the function's, and what it returns."""
        values, used = dict[SSAValue, SSAValue](zip(side.args, arguments, strict=True)), set()
        for op in body(side):
            if (identity := self._identity(op, [values[value] for value in op.operands])) not in self._met:
                self._met[identity] = op.clone(values)
                self.new.append(self._met[identity])
            used.add(self._met[identity])
            values.update(zip(op.results, self._met[identity].results, strict=True))
        return used, [values[value] for value in terminator(side).operands]

    def _identity(self, op: Operation, operands: Sequence[SSAValue]) -> object:
        return (
            op.name,
            *tf.graph_attributes(op).items(),
            *(self._same.get(value, value) for value in operands),
        )


def _cannot_fail(op: Operation) -> bool:
    """A branch may be there to keep an op from an index or a divisor that it would fail on."""
    kind, shapes = tf.kind_of(op), [static_shape(value) for value in (*op.operands, *op.results)]
    if kind not in _SAFE or any(shape is None or 0 in shape for shape in shapes):
        return False
    if kind in _WITH_SETTINGS:
        return all(tf.is_constant(value.owner) for value in op.operands[1:])
    return kind not in kinds.DIVISIONS or bool(dtype_of(op.results[0].type).is_floating)
