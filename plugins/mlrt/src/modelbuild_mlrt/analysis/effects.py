"""What an operation does besides computing its results, and which order that imposes."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Flag, auto
from functools import reduce
from operator import or_

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from modelbuild_mlrt.dialects import tf
from modelbuild_mlrt.functions import body, callees, functions, integer
from modelbuild_mlrt.tf_internals import op_def
from modelbuild_tf.toolkit import VARIABLE_READS

#: On a call into the library: the value of its function's `Effect`.
EFFECT = "_effect"


class Effect(Flag):
    NONE = 0
    #: It sees what writes to variables and tables leave.
    READ = auto()
    #: Anything that is not known to be one of the others.
    WRITE = auto()
    #: It may fail on purpose, so it runs even if its results are unused.
    CHECK = auto()
    #: It advances a generator of its own.
    RANDOM = auto()


_KNOWN = {
    **dict.fromkeys([tf.GET_RESOURCE, *tf.HANDLES], Effect.NONE),
    **dict.fromkeys([*VARIABLE_READS, "LookupTableFindV2", "LookupTableSizeV2"], Effect.READ),
    **dict.fromkeys(["Assert", "CheckNumerics", "CheckNumericsV2"], Effect.CHECK),
    **dict.fromkeys(
        ["RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "Multinomial"],
        Effect.RANDOM,
    ),
}


class Effects:
    """Looks into the functions that an operation calls."""

    def __init__(self, module: ModuleOp) -> None:
        self._functions = functions(module)
        self._known: dict[FuncOp, Effect] = {}

    def of(self, op: Operation) -> Effect:
        if EFFECT in op.attributes:
            return Effect(integer(op.attributes[EFFECT]))
        if names := list(callees(op)):
            return reduce(or_, (self.of_function(self._functions[name]) for name in names))
        if (kind := tf.kind_of(op)) in _KNOWN:
            return _KNOWN[kind]
        definition = op_def(kind)
        return Effect.NONE if definition is not None and not definition.is_stateful else Effect.WRITE

    def of_function(self, function: FuncOp) -> Effect:
        if function not in self._known:
            self._known[function] = reduce(or_, map(self.of, body(function)), Effect.NONE)
        return self._known[function]

    def order(self, ops: Sequence[Operation]) -> dict[Operation, list[Operation]]:
        """For each operation, the earlier ones that must finish first.

        Reads and checks may pass each other, but no write: a call that fails a check must not go on to write.
        """
        waits: dict[Operation, list[Operation]] = {op: [] for op in ops}
        last_write: list[Operation] = []
        observers: list[Operation] = []
        for op in ops:
            if Effect.WRITE in (effect := self.of(op)):
                waits[op] = observers or last_write
                last_write, observers = [op], []
            elif effect & (Effect.READ | Effect.CHECK):
                waits[op] = last_write
                observers.append(op)
        return waits
