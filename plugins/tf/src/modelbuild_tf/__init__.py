"""The TensorFlow front end that the backends share.

Importing this is cheap. `modelbuild_tf.toolkit` reads, edits, writes and runs a `tf.model`.
"""

from modelbuild_tf.details import TfDetails
from modelbuild_tf.needs import Needs
from modelbuild_tf.options import InputSpec
from modelbuild_tf.repairs import GRAPH_REPAIRS, STATIC_BATCH

__all__ = ["ENVIRONMENT", "GRAPH_REPAIRS", "PRELOAD", "STATIC_BATCH", "InputSpec", "Needs", "TfDetails"]

#: For every stage that imports TensorFlow. Graphs optimized with oneDNN on do not run with it off.
ENVIRONMENT = {"TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "-1", "KERAS_BACKEND": "tensorflow"}
#: Imports TensorFlow and the toolkit. With both of these, a stage shares the built-in stages' warm worker.
PRELOAD: tuple[str, ...] = ("modelbuild_tf.preloading",)
