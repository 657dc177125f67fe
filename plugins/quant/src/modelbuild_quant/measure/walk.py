"""Takes samples through a float model and its quantized form side by side, a layer at a time.

Each layer gets the inputs that it will really have, after whatever was done to the layers before it.
Activations are carried forward, so the whole walk costs about one run of each model.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelbuild_formats import Call
from modelbuild_quant.lite.dataflow import Array, Dataflow
from modelbuild_quant.lite.matrices import Geometry
from modelbuild_quant.lite.stored import StoredLayer
from modelbuild_quant.measure.parts import Part, inputs_of, real_values
from modelbuild_tflite.toolkit import Model

#: The activations that are held at once. Where they are large, each sample has many rows, and few will do.
_MEMORY = 2**27
#: Samples rejoin once this many layers in a row have had room for them.
_CALM_LAYERS = 6


@dataclass(frozen=True)
class Stop:
    """One layer, with its input for each sample in both models."""

    stored: StoredLayer
    geometry: Geometry
    #: The float model's, as `geometry.matrices`.
    weights: Array
    bias: Array
    expected: Sequence[Array]
    #: As the quantized model stores them.
    actual: Sequence[Array]

    @property
    def key(self) -> str:
        return self.stored.flow.key(self.stored.op)

    def correct_bias(self) -> None:
        """Give each channel of the quantized layer the mean that it has in the float model."""
        expected = sum(self.geometry.mean_patch(mean) * share for mean, share in _means(self.expected))
        actual = sum(
            self.geometry.mean_patch(real_values(mean, self._input)) * share
            for mean, share in _means(self.actual)
        )
        shift = self.weights @ expected - self.geometry.matrices(self.stored.weights) @ actual
        if np.isfinite(shift).all():
            self.stored.set_bias(self.bias + shift.reshape(-1))

    def patches(self, most: int) -> tuple[Array, Array]:
        """About so many rows of input, from the same places in the float and in the quantized model."""
        each, parameters = -(-most // len(self.actual)), self._input.quantization
        zero = int(parameters.zeroPoint[0]) if parameters else 0
        expected, actual = (
            np.concatenate(
                [self.geometry.patches(x, each, seed, fill) for seed, x in enumerate(samples)], axis=1
            )
            for samples, fill in ((self.expected, 0), (self.actual, zero))
        )
        return expected, real_values(actual, self._input)

    @property
    def _input(self) -> Any:
        return self.stored.flow.tensor(self.stored.op.inputs[0])


def walk(reference: Model, quantized: Model, calls: Sequence[Call]) -> Iterator[Stop]:
    """Stop at each layer that has integer weights of its own. The caller may change that layer."""
    exact, rounded = walkers = _Walker(Dataflow(reference), calls), _Walker(Dataflow(quantized), calls)
    originals = {exact.flow.key(op): op for op in exact.flow.ops if exact.flow.has_own_weights(op)}
    sizes: deque[int] = deque(maxlen=_CALM_LAYERS)
    for op in rounded.flow.ops:
        stored, original = StoredLayer.of(rounded.flow, op), originals.get(rounded.flow.key(op))
        if not (stored and original):
            continue
        sizes.append(exact.aim(original.inputs[0]) + rounded.aim(op.inputs[0]))
        room, count = min(max(_MEMORY // max(*sizes, 1), 1), len(calls)), len(exact.held)
        count = room if room == len(calls) or not count <= room < 2 * count else count
        expected, actual = (walker.advance(count) for walker in walkers)
        if all(one.size and one.shape == other.shape for one, other in zip(expected, actual, strict=True)):
            geometry = Geometry.of(exact.flow, original)
            weights = geometry.matrices(np.asarray(exact.flow.constant(original.inputs[1])))
            bias = exact.flow.bias(original)
            yield Stop(stored, geometry, weights, np.zeros(1) if bias is None else bias, expected, actual)


class _Walker:
    def __init__(self, flow: Dataflow, calls: Sequence[Call]) -> None:
        self.flow, self._calls = flow, calls
        #: For each sample, the tensors that ops still have to read.
        self.held = [inputs_of(flow, calls[0])]
        self._waiting: dict[int, Any] = {id(op): op for op in flow.ops}
        #: Not expanded weights, which a part computes for itself.
        self._varying = set(flow.subgraph.inputs)
        for op in flow.ops:
            if not self._varying.isdisjoint(op.inputs):
                self._varying.update(op.outputs)

    def aim(self, target: int) -> int:
        """Take the first sample as far as this tensor, and return how many bytes a sample holds there."""
        given = list(self.held[0])
        ops = self.flow.ops_for([target], given)
        for op in ops:
            self._waiting.pop(id(op), None)
        read = {index for op in self._waiting.values() for index in op.inputs} & self._varying
        kept = [index for index in (*given, *(index for op in ops for index in op.outputs)) if index in read]
        self._target, self._step = target, Part(self.flow, given, [target, *kept])
        self.held[0] = self._step(self.held[0])
        return sum(values.nbytes for values in self.held[0].values())

    def advance(self, count: int) -> list[Array]:
        """Have so many samples follow the first, and return their values of that tensor."""
        del self.held[count:]
        for number in range(1, len(self.held)):
            self.held[number] = self._step(self.held[number])
        if joining := self._calls[len(self.held) : count]:
            from_start = Part(self.flow, self.flow.subgraph.inputs, self.held[0])
            self.held += [from_start(inputs_of(self.flow, call)) for call in joining]
        return [values[self._target] for values in self.held]


def _means(samples: Sequence[Array]) -> Iterator[tuple[Array, float]]:
    """The mean of the samples of each shape, and their share of all values."""
    for shape in dict.fromkeys(values.shape for values in samples):
        alike, total = [values for values in samples if values.shape == shape], np.zeros(shape, np.float32)
        for values in alike:
            total += values
        yield total / len(alike), len(alike) * total.size / sum(values.size for values in samples)
