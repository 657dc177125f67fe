"""What the repairs share that see a trap in the converter's result, and mend it in the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from modelbuild_formats import Repair, listed
from modelbuild_tf.toolkit import Program
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.session import Conversion


class GraphRepair(Repair[Conversion, str]):
    """`find` gives suspect ops of the flatbuffer, which is cheap. Only then is the graph read."""

    #: What was done, with `{}` for the nodes' names.
    message: ClassVar[str]
    #: The builtins that may be the trap, for a repair that cannot tell more from the flatbuffer.
    suspects: ClassVar[tuple[str, ...]] = ()

    def find(self, conversion: Conversion) -> list[str]:
        return [op for op in flatbuffer.op_counts(conversion.model) if op in self.suspects]

    def edit(self, program: Program) -> list[str]:
        """Mend the graphs, and return the names of the nodes that changed."""
        raise NotImplementedError

    def rewrite(self, conversion: Conversion, suspects: Sequence[str]) -> str | None:
        if not (nodes := conversion.edit(self.edit)):
            return None
        conversion.run()
        return self.message.format(listed(nodes))
