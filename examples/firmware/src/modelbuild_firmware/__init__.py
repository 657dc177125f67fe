"""The backend `firmware`: a quantized TFLite model, packed as an update for a board."""

import struct
import zlib
from dataclasses import dataclass

from modelbuild import Backend, BuildError, Context, Exporter, hookimpl, option
from modelbuild_tflite import Export

#: The kernels that are linked into the board's firmware.
KERNELS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MAX_POOL_2D", "MEAN", "RESHAPE", "SOFTMAX"}


@dataclass(frozen=True)
class Pack(Exporter):
    """Put the header that the board's bootloader reads before the model."""

    name = "firmware.pack"
    consumes, produces = "tflite.model", "firmware.update"
    writes = ("model.bin",)
    requires = ("ai-edge-litert",)
    after_check = True

    runtime: int = option(1, "The oldest version of the firmware that may install it.")

    def run(self, context: Context) -> None:
        from modelbuild_tflite.toolkit import flatbuffer, read_model

        model = read_model(context.input)
        if lacking := sorted(flatbuffer.op_counts(model).keys() - KERNELS):
            raise BuildError(
                f"the firmware has no kernel for {', '.join(lacking)}",
                hint="use `quantization: {mode: int8, io: int8, ...}`, and only layers that the board has",
                key="source",
            )
        content = flatbuffer.to_bytes(model)
        header = struct.pack("<4sIII", b"MODL", self.runtime, len(content), zlib.crc32(content))
        (context.output / "model.bin").write_bytes(header + content)


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [Backend("firmware", exporters=[Export, Pack], fixed_options={"runtime": "micro"})]
