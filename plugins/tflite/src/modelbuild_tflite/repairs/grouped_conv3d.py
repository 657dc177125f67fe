"""The builtin 3D convolution has no groups. With an unknown batch the converter does not notice.

before: CONV_3D(x with 4 channels, a kernel for 2), which does not load
after:  CONCATENATION(CONV_3D(first half), CONV_3D(second half))
"""

from __future__ import annotations

from modelbuild_tf.toolkit import Program, splice_all
from modelbuild_tflite.repairs.graph_repair import GraphRepair
from modelbuild_tflite.repairs.missing_builtin.images import conv3d_by_groups


class GroupedConv3d(GraphRepair):
    name = "grouped_conv3d"
    message = "wrote {} as one convolution for each group"
    suspects = ("CONV_3D",)

    def edit(self, program: Program) -> list[str]:
        return splice_all(program.nodes(), {"Conv3D": conv3d_by_groups})
