"""PyTorch's ONNX exporter, which parses the source of all its operators when it is first called."""

import torch

from modelbuild_torch.preloading.tracer import EXAMPLE

torch.onnx.export(EXAMPLE, optimize=False, verbose=False)
