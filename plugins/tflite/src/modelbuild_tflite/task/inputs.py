"""What a task feeds a model: an image, or audio."""

from __future__ import annotations

from modelbuild_data import Preprocessing
from modelbuild_formats import Tensor
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import FoldedPreprocessing
from modelbuild_tflite.task import schema
from modelbuild_tflite.task.pixels import take_pixels
from modelbuild_tflite.task.ports import Port, refusal


def image_input(
    port: Port, source: Tensor, preprocessing: Preprocessing
) -> tuple[schema.Table, FoldedPreprocessing]:
    """`source` is the same input before quantization."""
    if len(port.shape) != 4 or None in port.shape or port.shape[0] != 1 or port.shape[3] not in (1, 3):
        error = port.wrong_shape("an image of [1, height, width, 3 or 1]")
        if len(port.shape) == 4 and port.shape[1] in (1, 3) and None not in port.shape:
            error.hint = "put the channels last; for PyTorch and ONNX, set `options: {layout: nhwc}`"
        raise error
    port.require_type(("float32", "uint8"))
    _, height, width, channels = flatbuffer.indices(port.shape)
    if {len(preprocessing.mean), len(preprocessing.std)} - {1, channels}:
        hint = f"give `mean` and `std` one number, or {channels}"
        raise refusal("needs a `mean` and a `std` for each channel of the image", hint, "preprocessing")
    mean, std, folded = take_pixels(port, source, preprocessing)
    description = f"An image of {width} by {height} RGB pixels."
    content = schema.image(3, height, width)
    return schema.tensor(port.spec.name, description, content, [schema.normalization(mean, std)]), folded


def audio_input(port: Port, preprocessing: Preprocessing) -> schema.Table:
    sizes = [size for size in port.shape if size != 1]
    if len(sizes) != 1 or sizes[0] is None or port.shape[-1] == 1:
        raise port.wrong_shape("a waveform of [1, samples] or [samples]")
    port.require_type(("float32",))
    if not (rate := preprocessing.sample_rate):
        raise refusal("needs the model's sample rate", "add `preprocessing: {sample_rate: 16000}`, in Hz")
    if preprocessing.changes_values:
        hint = "apply `mean` and `std` in the model's first layer"
        raise refusal("feeds audio from -1 to 1, and cannot normalize it", hint, "preprocessing")
    return schema.tensor(
        port.spec.name, f"{sizes[0]} samples of mono audio at {rate} Hz.", schema.audio(rate)
    )
