"""The source in PyTorch itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from modelbuild_formats import LoadedModel
from modelbuild_torch.sources.model import Model


class TorchModel(LoadedModel):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._saved = {name: buffer.clone() for name, buffer in model.named_buffers()}

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        # Copies both ways: a model may write to its inputs, or return a buffer that its next call changes.
        tensors = [torch.tensor(inputs[each.name].copy(), dtype=each.dtype) for each in self._model.inputs]
        with torch.no_grad():
            outputs = self._model(*tensors)
        return {
            name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True).copy()
            for name, tensor in zip(self._model.output_names(), outputs, strict=True)
        }

    def reset(self) -> None:
        for name, buffer in self._model.named_buffers():
            if name in self._saved:
                buffer.data = self._saved[name].clone()
