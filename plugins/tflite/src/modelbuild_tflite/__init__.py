"""The TFLite backend: converts, imports, exports, runs and inspects `.tflite` models.

These names are cheap to import. `modelbuild_tflite.toolkit` reads, edits and runs a model.
"""

from modelbuild_tflite.names import FORMAT, MODEL_FILE, PRELOAD, TOOLS
from modelbuild_tflite.op_versions import Release, first_release

__all__ = ["FORMAT", "MODEL_FILE", "PRELOAD", "TOOLS", "Release", "first_release"]
