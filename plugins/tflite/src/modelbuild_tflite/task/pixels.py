"""Makes an image input right for what MediaPipe feeds it.

That is RGB. A float input gets one mean and one std for all channels. A uint8 input gets the pixels as
they are, although its scale comes from the calibration images. Any other preprocessing, and
the turning of RGB into grey or BGR, moves into the model:

before: x -> ...                             x = (pixel - mean) / std, by channel
after:  pixel -> CONV_2D 1x1 -> x -> ...
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_data import Preprocessing
from modelbuild_formats import Tensor
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import FoldedPreprocessing
from modelbuild_tflite.flatbuffer import schema
from modelbuild_tflite.task.ports import Port, refusal

#: The shares of red, green and blue in a grey image, as Pillow takes them when data is read.
_GREY = (0.299, 0.587, 0.114)


def take_pixels(
    port: Port, source: Tensor, wanted: Preprocessing
) -> tuple[float, float, FoldedPreprocessing]:
    """Returns the mean and the std that are left for the metadata, and what moved into the model."""
    channels, scale, zero_point = port.shape[3] or 1, port.spec.scale, port.spec.zero_point or 0
    means, stds = (np.resize(values, channels).tolist() for values in (wanted.mean, wanted.std))
    if source.dtype == "uint8" and (scale is None or not wanted.changes_values):
        # The source takes pixels as they are.
        if wanted.color == "bgr" or channels == 1:
            colors = "grey" if channels == 1 else "BGR"
            raise refusal(
                f"feeds RGB bytes, and the model takes {colors} ones", "convert them inside the model"
            )
        return zero_point, 1 / (scale or 1), FoldedPreprocessing()

    folded = FoldedPreprocessing(tuple(means), tuple(stds), wanted.color == "bgr" and channels > 1)
    if len({*means}) == len({*stds}) == 1 and channels == 3 and not folded.folded_bgr:
        mean, std = means[0], stds[0]
        if scale is None or all(abs((p - zero_point) * scale * std + mean - p) < 0.75 for p in (0, 255)):
            return mean, std, FoldedPreprocessing()
        if 0 <= mean <= 255 and _sole_quantize(port):
            port.tensor.quantization = _affine([1 / std], math.floor(mean + 0.5))
            return mean, std, FoldedPreprocessing()
    _fold(port, folded)
    return 0, 1, folded


def _sole_quantize(port: Port) -> Any:
    """The op that turns the input into int8, if nothing else reads it."""
    subgraph = port.model.subgraphs[0]
    op, *others = [op for op in subgraph.operators if port.index in op.inputs] or [None]
    if op and not others and flatbuffer.op_name(port.model, op) == "QUANTIZE":
        return op if flatbuffer.dtype_name(subgraph.tensors[op.outputs[0]]) == "int8" else None
    return None


def _fold(port: Port, folded: FoldedPreprocessing) -> None:
    mean, std = np.array(folded.folded_mean), np.array(folded.folded_std)
    shares = np.array([_GREY]) if len(mean) == 1 else np.eye(3)[:: -1 if folded.folded_bgr else 1]
    old = copy.copy(port.tensor)
    for field in ("shape", "shapeSignature"):
        if sizes := flatbuffer.indices(getattr(old, field)):
            setattr(port.tensor, field, [*sizes[:-1], 3])
    is_stored = port.spec.scale is not None
    if quantize := _sole_quantize(port):
        _fold_in_int8(port, quantize, shares, mean, std)
    else:
        _fold_in_float(port, old, shares / std[:, None], -mean / std)
    if is_stored:
        port.tensor.quantization = _affine([1], 0)


def _fold_in_int8(
    port: Port, quantize: Any, shares: NDArray[Any], mean: NDArray[Any], std: NDArray[Any]
) -> None:
    subgraph, kernel = port.model.subgraphs[0], np.rint(127 * shares / shares.max())
    scales, bias = 1 / (kernel.sum(1) * std), np.rint(-kernel.sum(1) * mean)
    pixels = flatbuffer.add_tensor(subgraph, port.tensor, "int8", "pixels", 0, _affine([1], -128))
    operands = [pixels, *_weights(port, kernel.astype(np.int8), bias.astype(np.int32))]
    for index in operands[1:]:
        subgraph.tensors[index].quantization = _affine(scales, 0)
    convolution = flatbuffer.new_op(port.model, "CONV_2D", 3, operands, quantize.outputs, _pointwise())
    quantize.outputs = [pixels]
    subgraph.operators.insert(subgraph.operators.index(quantize) + 1, convolution)


def _fold_in_float(port: Port, old: Any, kernel: NDArray[Any], bias: NDArray[Any]) -> None:
    model, subgraph = port.model, port.model.subgraphs[0]
    source = flatbuffer.add_tensor(subgraph, old, port.spec.dtype, "normalized", 0, old.quantization)
    for op in subgraph.operators:
        op.inputs = [source if index == port.index else index for index in op.inputs]
    pixels, result, before, after = port.index, source, [], []
    if port.spec.scale is not None:
        pixels = flatbuffer.add_tensor(subgraph, port.tensor, "float32", "pixels")
        result = flatbuffer.add_tensor(subgraph, old, "float32", "normalized/real")
        before = [flatbuffer.new_op(model, "DEQUANTIZE", 1, [port.index], [pixels])]
        after = [flatbuffer.new_op(model, "QUANTIZE", 1, [result], [source])]
    operands = [pixels, *_weights(port, kernel.astype(np.float32), bias.astype(np.float32))]
    convolution = flatbuffer.new_op(model, "CONV_2D", 1, operands, [result], _pointwise())
    subgraph.operators[:0] = [*before, convolution, *after]


def _weights(port: Port, kernel: NDArray[Any], bias: NDArray[Any]) -> list[int]:
    named = {"preprocessing/kernel": kernel[:, None, None], "preprocessing/bias": bias}
    return [flatbuffer.add_constant(port.model, port.model.subgraphs[0], named[name], name) for name in named]


def _pointwise() -> Any:
    return schema.Conv2DOptionsT(schema.Padding.VALID, strideW=1, strideH=1)


def _affine(scales: Any, zero_point: int) -> Any:
    zero_points = np.full(len(scales), zero_point, np.int64)
    return schema.QuantizationParametersT(scale=np.array(scales, np.float32), zeroPoint=zero_points)
