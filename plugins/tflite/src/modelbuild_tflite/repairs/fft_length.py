"""The builtin FFT takes only powers of two. The converter accepts any length, and the model then fails.

before: RFFT2D(x, 400)
after:  FULLY_CONNECTED(x, cosines), FULLY_CONNECTED(x, sines)
"""

from __future__ import annotations

from modelbuild_tf.toolkit import Program
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.repairs.graph_repair import GraphRepair
from modelbuild_tflite.repairs.missing_builtin import spectra


class FftLength(GraphRepair):
    name = "fft_length"
    message = "wrote the Fourier transform before {} as a product, since its length is no power of two"

    def find(self, conversion: Conversion) -> list[str]:
        model = conversion.model
        return [
            flatbuffer.node_name(subgraph.tensors[op.outputs[0]])
            for subgraph, op in flatbuffer.operators(model)
            if flatbuffer.op_name(model, op) == "RFFT2D"
            for length in flatbuffer.indices(flatbuffer.constant(model, subgraph.tensors[op.inputs[1]]))
            if length.bit_count() != 1
        ]

    def edit(self, program: Program) -> list[str]:
        return spectra.rewrite(program)
