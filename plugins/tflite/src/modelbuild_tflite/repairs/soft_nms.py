"""Soft non-max suppression only lowers scores in TensorFlow. The builtin also drops boxes that overlap.

No threshold turns that off, since the builtin relies on it to drop a box that it has already chosen.

before: NON_MAX_SUPPRESSION_V5(sigma 0.5)
after:  WHILE(choose the best box, and lower the scores of those that it overlaps)
"""

from __future__ import annotations

from modelbuild_tf.toolkit import EXPANSIONS, Program, splice_all
from modelbuild_tflite.repairs.graph_repair import GraphRepair


class SoftNms(GraphRepair):
    name = "soft_nms"
    message = "wrote {} as a loop, since the builtin drops boxes that soft suppression keeps"
    suspects = ("NON_MAX_SUPPRESSION_V5",)

    def edit(self, program: Program) -> list[str]:
        return splice_all(program.nodes(), {"NonMaxSuppressionV5": EXPANSIONS["NonMaxSuppressionV5"]})
