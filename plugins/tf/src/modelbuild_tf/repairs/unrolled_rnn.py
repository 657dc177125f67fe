"""For the need `no_loops`: a Keras RNN whose number of steps is known is traced step by step.

Before: While{cell}
After:  cell -> cell -> ... -> cell, all on the same weights
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from modelbuild_formats import Repair, listed


@dataclass(frozen=True)
class UnrolledRnn(Repair[Any, Any]):
    """Edits a Keras model. Each place is a recurrent layer."""

    name = "unrolled_rnn"

    #: Traces the model.
    trace: Callable[[], object]

    def find(self, model: Any) -> list[Any]:
        layers = model._flatten_layers()
        return [
            layer for layer in layers if hasattr(layer, "cell") and getattr(layer, "unroll", True) is False
        ]

    def rewrite(self, model: Any, layers: Sequence[Any]) -> str | None:
        unrolled: list[str] = []
        for layer in layers:
            _unroll_if_possible(layer, unrolled)
        self.trace()
        return f"unrolled {listed(unrolled)}, because this target cannot have loops" if unrolled else None


def _unroll_if_possible(layer: Any, unrolled: list[str]) -> None:
    """Only the call itself shows how many steps a layer gets."""
    looped_call = layer.call

    def call(sequences: Any, *args: Any, **kwargs: Any) -> Any:
        steps = tf.nest.flatten(sequences)[0].shape[0 if getattr(layer, "time_major", False) else 1]
        layer.unroll = steps is not None
        if layer.unroll:
            # Keras 2 has a second implementation, for GPUs, which always loops.
            layer._could_use_gpu_kernel = False
            unrolled.append(layer.name)
        return looped_call(sequences, *args, **kwargs)

    layer.call = tf.autograph.experimental.do_not_convert(call)
