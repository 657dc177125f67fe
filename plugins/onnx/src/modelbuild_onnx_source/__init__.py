"""ONNX models as sources: `.onnx` to `onnx.model`, and that to `tf.model`.

Importing this is cheap. `modelbuild_onnx_source.toolkit` reads and writes an `onnx.model`.
"""

from modelbuild_onnx_source.layout import Layout, with_layout

__all__ = ["Layout", "with_layout"]
