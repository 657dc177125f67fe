"""`options.layout`: which order an image port's axes have in the artifact."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from modelbuild_formats import LoadedModel

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: With `nhwc`, every port of four dimensions is [batch, height, width, channels].
Layout = Literal["source", "nhwc"]

_TO_NHWC, _TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def port_order(rank: int, layout: Layout) -> tuple[int, ...]:
    """For each axis of the artifact's port, which of the source's it is."""
    return _TO_NHWC if layout == "nhwc" and rank == len(_TO_NHWC) else tuple(range(rank))


def with_layout(source: LoadedModel, layout: Layout) -> LoadedModel:
    """A reference that takes and gives what the artifact does."""
    return _ChannelsLast(source) if layout == "nhwc" else source


class _ChannelsLast(LoadedModel):
    def __init__(self, source: LoadedModel) -> None:
        self._source = source

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        return _arranged(self._source.call(signature, _arranged(inputs, _TO_NCHW)), _TO_NHWC)

    def reset(self) -> None:
        self._source.reset()

    def finish(self, output: Path) -> None:
        self._source.finish(output)


def _arranged(tensors: Mapping[str, NDArray[Any]], order: tuple[int, ...]) -> dict[str, NDArray[Any]]:
    return {name: x.transpose(order).copy() if x.ndim == len(order) else x for name, x in tensors.items()}
