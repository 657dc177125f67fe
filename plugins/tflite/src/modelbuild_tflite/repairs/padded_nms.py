"""The builtin for non-max suppression always pads its results, so the first box comes back many times.

before: NON_MAX_SUPPRESSION_V4(boxes) -> [3, 7, 0, 0, 0]
after:  the same, cut to the count that it gives -> [3, 7]
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.toolkit import NotApplicable, Program, splice_all
from modelbuild_tflite.repairs.graph_repair import GraphRepair

ARGUMENTS = ("boxes", "scores", "max_output_size", "iou_threshold", "score_threshold", "soft_nms_sigma")


class PaddedNms(GraphRepair):
    name = "padded_nms"
    message = "cut off the padding that the converter adds to the results of {}"
    suspects = ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")

    def edit(self, program: Program) -> list[str]:
        return splice_all(
            program.nodes(), {f"NonMaxSuppressionV{version}": _unpadded for version in (2, 3, 4, 5)}
        )


def _unpadded(attrs: Any, *inputs: Any) -> list[tf.Tensor]:
    has_count = "pad_to_max_output_size" in attrs
    if has_count and attrs["pad_to_max_output_size"].b:
        raise NotApplicable
    arguments = {"score_threshold": np.finfo(np.float32).min} | dict(zip(ARGUMENTS, inputs, strict=False))
    op = tf.raw_ops.NonMaxSuppressionV5 if "soft_nms_sigma" in arguments else tf.raw_ops.NonMaxSuppressionV4
    *padded, count = op(**arguments, pad_to_max_output_size=True)
    return [result[:count] for result in padded] + [count] * has_count
