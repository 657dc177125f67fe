"""The shape of every repair, and the one place that honours a target's `repairs` switches."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import ClassVar, Generic, TypeVar

from modelbuild import BuildError, Context

Subject = TypeVar("Subject")
Place = TypeVar("Place")


class Repair(Generic[Subject, Place]):
    """A fix for one known trap. Its docstring shows the model before and after.

    `Subject` is what it edits, such as a graph. `Place` is one spot that needs it, such as a node.
    Anything else that it must know goes in the fields of a frozen dataclass.

        class Softplus(Repair[Program, Node]):
            name = "softplus_overflow"

            def find(self, program):
                return [node for node in program.nodes() if node.op == "Softplus"]

            def rewrite(self, program, nodes):
                ...
                return f"wrote {listed(node.name for node in nodes)} so that it cannot overflow"
    """

    #: Its switch under a target's `repairs`. The stage lists it in its own `repairs`.
    name: ClassVar[str]
    #: For a repair that the build cannot do without: what is wrong with the model. Where such a
    #: repair applies and is switched off, this is the error.
    required_because: ClassVar[str] = ""

    def find(self, subject: Subject, /) -> Sequence[Place]:
        """The places where it applies, if any. This changes nothing."""
        raise NotImplementedError

    def why_not(self, subject: Subject, places: Sequence[Place], /) -> str | None:
        """Why it cannot be made although it applies, if so. The user is told."""
        return None

    def rewrite(self, subject: Subject, places: Sequence[Place], /) -> str | None:
        """Edit the subject in place and say what was done, or return None if nothing was."""
        raise NotImplementedError

    def problem(self, places: Sequence[Place], /) -> str:
        """`required_because`. Override this to name the places too."""
        return self.required_because


class Repairs:
    """Makes the repairs of one run of a stage, and reports each.

    With no context, as in a reference run, all but those in `off` are made and none is reported.
    """

    def __init__(self, context: Context | None = None, *, off: Collection[str] = ()) -> None:
        #: The names of the repairs made so far, for `Interface.repairs`.
        self.made: list[str] = []
        self._context = context
        self._off = off

    def apply(self, repair: Repair[Subject, Place], subject: Subject) -> bool:
        """Make the repair if it applies and is switched on. Returns whether the subject changed."""
        name, context = repair.name, self._context
        if name in self._off or (context and not context.may_repair(name)):
            if repair.required_because and (places := repair.find(subject)):
                raise BuildError(
                    repair.problem(places),
                    hint=f"remove `{name}: false` from the target's `repairs`",
                    code="repair_disabled",
                    key=f"repairs.{name}",
                )
            return False
        if not (places := repair.find(subject)):
            return False
        if reason := repair.why_not(subject, places):
            if context:
                context.remark(f"the repair `{name}` was not made, because {reason}")
            return False
        if not (message := repair.rewrite(subject, places)):
            return False
        if name not in self.made:
            self.made.append(name)
        if context:
            context.repaired(name, message)
        return True
