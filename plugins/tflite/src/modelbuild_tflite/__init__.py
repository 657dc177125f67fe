"""The TFLite backend: converts, imports, exports, runs and inspects `.tflite` models.

These names are cheap to import. `modelbuild_tflite.toolkit` reads, edits and runs a model.
"""

from modelbuild_tflite.details import TfliteDetails
from modelbuild_tflite.names import FORMAT, MODEL_FILE, PRELOAD, TOOLS
from modelbuild_tflite.op_versions import Release, first_release
from modelbuild_tflite.planning import export_inputs, planned_export, publish_c_bundle
from modelbuild_tflite.stages import Export

__all__ = [
    "FORMAT",
    "MODEL_FILE",
    "PRELOAD",
    "TOOLS",
    "Export",
    "Release",
    "TfliteDetails",
    "export_inputs",
    "first_release",
    "planned_export",
    "publish_c_bundle",
]
