"""ONNX's ops as TensorFlow's, a family to a module. Importing this fills `translation.table`.

Each uses ops that TFLite has builtins for and that XLA compiles. An op that is not here, and that ONNX
defines in terms of other ops, is translated by that definition.
"""

from modelbuild_onnx_source.ops import (
    activations,
    arithmetic,
    control_flow,
    convolution,
    detection,
    indexing,
    matrices,
    microsoft,
    normalization,
    padding,
    pooling,
    quantization,
    recurrent,
    reductions,
    resizing,
    sampling,
    sequences,
    shapes,
    signals,
    slicing,
    sources,
)

#: In the order of the docs.
FAMILIES = (
    arithmetic, activations, reductions, matrices, shapes, slicing, padding, indexing, sources, convolution,
    pooling, normalization, resizing, sampling, detection, signals, recurrent, control_flow, sequences,
    quantization, microsoft,
)  # fmt: skip
