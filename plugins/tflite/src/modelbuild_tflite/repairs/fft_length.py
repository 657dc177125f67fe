"""The builtin FFT takes only powers of two. The converter accepts any length, and the model then fails.

before: RFFT2D(x, 400)
after:  FULLY_CONNECTED(x, cosines), FULLY_CONNECTED(x, sines)
"""

from __future__ import annotations

from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.repairs.missing_builtin import spectra

NAME = "fft_length"
MESSAGE = "wrote the Fourier transform before {} as a product, since its length is no power of two"

rewrite = spectra.rewrite


def is_suspect(model: Model) -> bool:
    return any(
        length.bit_count() != 1
        for subgraph, op in flatbuffer.operators(model)
        if flatbuffer.op_name(model, op) == "RFFT2D"
        for length in flatbuffer.indices(flatbuffer.constant(model, subgraph.tensors[op.inputs[1]]))
    )
