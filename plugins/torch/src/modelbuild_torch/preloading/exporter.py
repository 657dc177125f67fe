"""PyTorch's ONNX exporter, with its table of operators made once."""

import functools

import torch
from torch.onnx._internal.exporter._registration import ONNXRegistry

from modelbuild_torch.preloading.tracer import EXAMPLE

# Each export would parse the source of all 500 operators again, which takes most of a second.
ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))

torch.onnx.export(EXAMPLE, optimize=False, verbose=False)
