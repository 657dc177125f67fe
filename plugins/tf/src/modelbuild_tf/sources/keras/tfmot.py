"""The layers of the TensorFlow Model Optimization toolkit (tfmot), for inference only.

Keras matches saved weights to a layer by its class's name and by their order, so both are tfmot's.
The settings are not: the repair `tfmot_wrappers` reduces them to what inference needs.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
import tf_keras

#: The activations whose input, and those whose output, is quantized.
_QUANTIZED_BEFORE = ("softmax", "sigmoid", "tanh", "gelu")
_QUANTIZED_AFTER = ("linear", "relu", "swish", "gelu")


@dataclass(frozen=True)
class Quantizer:
    """Rounds a tensor to the levels between a learned least and greatest value."""

    num_bits: int = 8
    narrow_range: bool = False
    per_axis: bool = False
    #: A transposed convolution's kernel is rounded in the layout that TFLite stores.
    transposed: bool = False

    def build(self, owner: Any, name: str, channels: int | None = None) -> Callable[[tf.Tensor], tf.Tensor]:
        shape = (channels,) if self.per_axis else ()
        low, high = (
            owner.add_weight(
                f"{name}_{end}", shape, initializer=tf.constant_initializer(value), trainable=False
            )
            for end, value in (("min", -6.0), ("max", 6.0))
        )
        return functools.partial(self._round, low=low, high=high)

    def _round(self, x: tf.Tensor, low: tf.Variable, high: tf.Variable) -> tf.Tensor:
        ops = tf.quantization
        op = (
            ops.fake_quant_with_min_max_vars_per_channel
            if self.per_axis
            else ops.fake_quant_with_min_max_vars
        )
        turn = functools.partial(tf.transpose, perm=(0, 1, 3, 2)) if self.transposed else tf.convert_to_tensor
        return turn(op(turn(x), low, high, num_bits=self.num_bits, narrow_range=self.narrow_range))


def _add_step(layer: Any, name: str, dtype: tf.DType) -> None:
    layer.add_weight(name, (), dtype, initializer="zeros", trainable=False)


class QuantizeLayer(tf_keras.layers.Layer):  # type: ignore[misc]
    """Rounds a model's input."""

    def __init__(self, quantizer: Mapping[str, Any] | None, **settings: Any) -> None:
        super().__init__(**settings)
        self._quantizer = Quantizer(**quantizer) if quantizer else None

    def build(self, shape: tf.TensorShape) -> None:
        self._round = self._quantizer.build(self, self.name, shape[-1]) if self._quantizer else tf.identity
        _add_step(self, "optimizer_step", tf.int32)
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self._round(inputs)


class QuantizeAnnotate(tf_keras.layers.Wrapper):  # type: ignore[misc]
    """Calls its layer. The other wrappers build on it."""

    def call(self, inputs: Any, training: bool | None = None, **arguments: Any) -> Any:
        if "training" in inspect.signature(self.layer.call).parameters:
            arguments["training"] = training
        return self.layer.call(inputs, **arguments)

    def compute_output_shape(self, shape: Any) -> Any:
        return self.layer.compute_output_shape(shape)

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        return [*self.layer.trainable_weights, *self._trainable_weights]

    @property
    def non_trainable_weights(self) -> list[tf.Variable]:
        return [*self.layer.non_trainable_weights, *self._non_trainable_weights]


class QuantizeWrapper(QuantizeAnnotate):
    """Rounds its layer's weights, activations and output, each of which has its quantizer or none."""

    def __init__(
        self,
        layer: Any,
        weight_quantizers: Mapping[str, Any],
        activation_quantizers: Mapping[str, Any],
        output_quantizer: Mapping[str, Any] | None,
        **settings: Any,
    ) -> None:
        super().__init__(layer, **settings)
        # A closure keeps these from Keras, which would track them as parts of the layer.
        self._quantizers: Callable[[], Any] = lambda: (
            weight_quantizers,
            activation_quantizers,
            output_quantizer,
        )

    def build(self, shape: Any) -> None:
        super().build(shape)
        _add_step(self, "optimizer_step", tf.int32)
        of_weights, of_activations, of_output = self._quantizers()
        rounded = {}
        for name, quantizer in of_weights.items():
            self._trainable_weights.append(weight := getattr(self.layer, name))
            rounded[name] = functools.partial(
                Quantizer(**quantizer).build(self, name, weight.shape[-1]), weight
            )
        self._rounded_weights: Callable[[], Any] = lambda: {
            name: compute() for name, compute in rounded.items()
        }
        for name, quantizer in of_activations.items():
            setattr(self.layer, name, self._rounding(getattr(self.layer, name), Quantizer(**quantizer)))
        self._round_output = Quantizer(**of_output).build(self, "output") if of_output else lambda y: y

    def _rounding(self, activation: Any, quantizer: Quantizer) -> Callable[[tf.Tensor], tf.Tensor]:
        steps = [activation]
        if activation.__name__ in _QUANTIZED_BEFORE:
            steps.insert(0, quantizer.build(self, "pre_activation"))
        if activation.__name__ in _QUANTIZED_AFTER:
            steps.append(quantizer.build(self, "post_activation"))
        return lambda x: functools.reduce(lambda y, step: step(y), steps, x)

    def call(self, inputs: Any, training: bool | None = None, **arguments: Any) -> Any:
        for name, weight in self._rounded_weights().items():
            setattr(self.layer, name, weight)
        return self._round_output(super().call(inputs, training, **arguments))


class QuantizeWrapperV2(QuantizeWrapper):
    """The same, with the weights in their layer's order."""

    def build(self, shape: Any) -> None:
        tf_keras.layers.Wrapper.build(self, shape)
        self._trainable_weights.extend(self.layer.trainable_weights)
        super().build(shape)

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        weights = [*self._trainable_weights, *self.layer.trainable_weights]
        return list({id(weight): weight for weight in weights}.values())


class PruneLowMagnitude(QuantizeAnnotate):
    """Zeroes the weights that its masks leave out."""

    def build(self, shape: Any) -> None:
        super().build(shape)
        masked = []
        for weight in _prunable(self.layer):
            self._trainable_weights.append(weight)
            masked.append(
                (weight, self.add_weight("mask", weight.shape, initializer="ones", trainable=False))
            )
            self.add_weight("threshold", (), initializer="zeros", trainable=False)
        _add_step(self, "pruning_step", tf.int64)
        self._apply_masks: Callable[[], Any] = lambda: [
            weight.assign(weight * mask) for weight, mask in masked
        ]

    def call(self, inputs: Any, training: bool | None = None, **arguments: Any) -> Any:
        with tf.init_scope():  # While tracing, so that the model itself writes nothing.
            self._apply_masks()
        return super().call(inputs, training, **arguments)

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        return list(self.layer.trainable_weights)


def _prunable(layer: Any) -> Sequence[tf.Variable]:
    layers = tf_keras.layers
    if isinstance(layer, layers.RNN):
        cells = getattr(layer.cell, "cells", [layer.cell])
        return [weight for cell in cells for weight in (cell.kernel, cell.recurrent_kernel)]
    if isinstance(layer, layers.MultiHeadAttention):
        return [getattr(layer, f"_{part}_dense").kernel for part in ("query", "key", "value", "output")]
    return [
        getattr(layer, name) for name in ("pointwise_kernel", "kernel", "embeddings") if hasattr(layer, name)
    ]
