"""Recurrent layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf

from modelbuild_onnx_source.ops import activations as functions
from modelbuild_onnx_source.ops.control_flow import item, reversed_along
from modelbuild_onnx_source.ops.indexing import gather, reverse_sequence
from modelbuild_onnx_source.ops.matrices import gemm, matmul
from modelbuild_onnx_source.ops.shapes import unsqueeze
from modelbuild_onnx_source.ops.slicing import concat, sliced
from modelbuild_onnx_source.translation import sizes
from modelbuild_onnx_source.translation.looping import Turn, repeat
from modelbuild_onnx_source.translation.refusals import Unsupported
from modelbuild_onnx_source.translation.table import Site, op
from modelbuild_onnx_source.translation.values import Value, constant, elementwise

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Callable[[tf.Tensor], tf.Tensor]


def _affine(x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return x.map(lambda tensor: tensor * alpha + beta)


def _scaled_tanh(x: Value, *, alpha: float = 1.0, beta: float = 1.0) -> Value:
    return x.map(lambda tensor: alpha * tf.tanh(tensor * beta))


#: Each with the names of the numbers that it takes from `activation_alpha` and `activation_beta`.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[str, ...]]] = {
    "affine": (_affine, ("alpha", "beta")),
    "elu": (functions.elu, ("alpha",)),
    "hardsigmoid": (functions.hard_sigmoid, ("alpha", "beta")),
    "leakyrelu": (functions.leaky_relu, ("alpha",)),
    "relu": (functions.relu, ()),
    "scaledtanh": (_scaled_tanh, ("alpha", "beta")),
    "sigmoid": (functions.sigmoid, ()),
    "softplus": (functions.softplus, ()),
    "softsign": (functions.softsign, ()),
    "tanh": (functions.tanh, ()),
    "thresholdedrelu": (functions.thresholded_relu, ("alpha",)),
}


@dataclass(frozen=True)
class _Layer:
    """One direction's share of a node."""

    weights: Value
    recurrent: Value
    #: Those of the input's product, then those of the state's.
    biases: tuple[Value, Value]
    activations: Sequence[Activation]
    peepholes: Value | None

    @functools.cached_property
    def bias(self) -> Value:
        with sizes.ahead_of_time(*(bias.data for bias in self.biases)):
            return elementwise(tf.add, *self.biases)


#: From the input's product with the weights, and the state, to the next state. Its first part is the output.
Cell = Callable[[tf.Tensor, Sequence[tf.Tensor]], Sequence[tf.Tensor]]


def _product(state: tf.Tensor, weights: Value, bias: Value | None = None) -> tf.Tensor:
    return gemm(Value(state), weights, bias, transB=1).tensor()


def _layers(
    weights: Value,
    recurrent: Value,
    biases: Value | None,
    peepholes: Value | None,
    activations: Sequence[Activation],
) -> list[_Layer]:
    directions, width, _ = sizes.static(recurrent.shape, "the shape of its weights")
    biases = biases or constant([[0] * 2 * width] * directions, weights.dtype)
    each = len(activations) // directions

    def own(x: Value, index: int) -> Value:
        return Value(x.data[index]) if x.is_constant else gather(x, constant(index, tf.int64))

    return [
        _Layer(
            own(weights, index),
            own(recurrent, index),
            (own(halves := own(biases, index).reshaped([2, width]), 0), own(halves, 1)),
            activations[index * each : (index + 1) * each],
            peepholes and own(peepholes, index),
        )
        for index in range(directions)
    ]


def _activations(
    names: Sequence[str],
    alphas: Sequence[float],
    betas: Sequence[float],
    clip: float | None,
    unclipped: int = 0,
) -> list[Activation]:
    """With `unclipped` as 3, each third one takes its input as it is."""
    numbers, found = {"alpha": list(alphas), "beta": list(betas)}, []
    for index, name in enumerate(names, 1):
        if name.lower() not in _ACTIVATIONS:
            raise Unsupported(f"is not supported with the activation `{name}`")
        function, wanted = _ACTIVATIONS[name.lower()]
        function = functools.partial(function, **{key: numbers[key].pop(0) for key in wanted if numbers[key]})
        found.append(
            functools.partial(_activate, function, None if unclipped and index % unclipped == 0 else clip)
        )
    return list(found)


def _activate(function: Callable[[Value], Value], clip: float | None, x: tf.Tensor) -> tf.Tensor:
    return function(Value(x if clip is None else tf.clip_by_value(x, -clip, clip))).tensor()


def _run(
    x: Value,
    lengths: Value | None,
    initial: Sequence[Value | None],
    layers: Sequence[tuple[_Layer, Value, Cell]],
    direction: Direction,
    layout: int,
    site: Site,
) -> tuple[Value, ...]:
    """Each layer comes with the bias for its input's product, and its cell."""
    if layout:
        x, initial = x.transposed([1, 0, 2]), [each and each.transposed([1, 0, 2]) for each in initial]
    if lengths and lengths.is_constant and (lengths.data == x.shape[0]).all():
        lengths = None

    def flipped(sequence: Value) -> Value:
        return reverse_sequence(sequence, lengths) if lengths else reversed_along(sequence, 0)

    results = []
    for index, (layer, bias, cell) in enumerate(layers):
        is_backward = direction == "reverse" or index == 1
        products = elementwise(
            tf.add, matmul(flipped(x) if is_backward else x, layer.weights.transposed([1, 0])), bias
        )
        zeros = Value(tf.zeros(sizes.vector([x.shape[1], layer.recurrent.shape[1]]), x.dtype))
        state = [zeros if each is None else gather(each, constant(index, tf.int64)) for each in initial]
        *state, outputs = _scan(cell, products, state, lengths, site)
        results.append(
            [
                unsqueeze(flipped(outputs) if is_backward else outputs, [1]),
                *(unsqueeze(s, [0]) for s in state),
            ]
        )
    outputs, *state = (
        concat(*parts, axis=int(place == 0)) for place, parts in enumerate(zip(*results, strict=True))
    )
    if layout:
        return outputs.transposed([2, 0, 1, 3]), *(each.transposed([1, 0, 2]) for each in state)
    return outputs, *state


def _scan(cell: Cell, products: Value, state: list[Value], lengths: Value | None, site: Site) -> list[Value]:
    """The last state, then the outputs. Past a row's length its state stays, and its output is zero."""
    products = Value(products.tensor(), shape=products.shape)
    ends = lengths and lengths.cast(tf.int32).reshaped([*lengths.shape, 1])

    def step(index: Value, carried: Sequence[Value]) -> Turn:
        old = [value.tensor() for value in carried]
        new = cell(item(products, index).tensor(), old)
        output = new[0]
        if ends:
            is_live = index.tensor() < ends.tensor()
            new = [tf.where(is_live, *pair) for pair in zip(new, old, strict=True)]
            output = tf.where(is_live, output, tf.zeros([], output.dtype))
        return Turn([Value(tensor) for tensor in new], [Value(output)])

    results: list[Value] = repeat(step, products.shape[0], Turn(state), site.loops)
    for result in results:
        result.learn([*[None] * (result.rank - 2), products.shape[1], None])
    return results


@op("RNN")
def rnn(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    site: Site,
) -> tuple[Value, ...]:
    def cell(layer: _Layer, product: tf.Tensor, state: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [layer.activations[0](product + _product(state[0], layer.recurrent))]

    names = activations or ["Tanh"] * _count(direction)
    layers = _layers(
        weights, recurrent, biases, None, _activations(names, activation_alpha, activation_beta, clip)
    )
    cells = [(layer, layer.bias, functools.partial(cell, layer)) for layer in layers]
    return _run(x, lengths, [initial_h], cells, direction, layout, site)


@op("GRU")
def gru(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
    site: Site,
) -> tuple[Value, ...]:
    def cell(layer: _Layer, product: tf.Tensor, state: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        (hidden,), (gate, candidate), width = state, layer.activations, layer.recurrent.shape[1]
        update, reset, new = tf.split(product, 3, 1)
        if linear_before_reset:
            own_update, own_reset, own_new = tf.split(
                _product(hidden, layer.recurrent, layer.biases[1]), 3, 1
            )
            new += gate(reset + own_reset) * own_new
        else:
            with sizes.ahead_of_time(layer.recurrent.data):
                gates, rest = (
                    sliced(layer.recurrent, {0: s}) for s in (slice(2 * width), slice(2 * width, None))
                )
            own_update, own_reset = tf.split(_product(hidden, gates), 2, 1)
            new += _product(gate(reset + own_reset) * hidden, rest)
        kept = gate(update + own_update)
        return [(1 - kept) * candidate(new) + kept * hidden]

    names = activations or ["Sigmoid", "Tanh"] * _count(direction)
    layers = _layers(
        weights, recurrent, biases, None, _activations(names, activation_alpha, activation_beta, clip)
    )
    cells = [
        (layer, layer.biases[0] if linear_before_reset else layer.bias, functools.partial(cell, layer))
        for layer in layers
    ]
    return _run(x, lengths, [initial_h], cells, direction, layout, site)


@op("LSTM")
def lstm(
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    site: Site,
) -> tuple[Value, ...]:
    def cell(layer: _Layer, product: tf.Tensor, state: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        (hidden, memory), (gate, candidate, squash) = state, layer.activations
        admit, emit, keep, new = tf.split(product + _product(hidden, layer.recurrent), 4, 1)
        views: Any = layer.peepholes and tf.split(layer.peepholes.tensor(), 3)
        if views:
            admit, keep = admit + views[0] * memory, keep + views[2] * memory
        admitted = gate(admit)
        memory = (1 - admitted if input_forget else gate(keep)) * memory + admitted * candidate(new)
        return [gate(emit + views[1] * memory if views else emit) * squash(memory), memory]

    names = activations or ["Sigmoid", "Tanh", "Tanh"] * _count(direction)
    found = _activations(names, activation_alpha, activation_beta, clip, unclipped=3)
    layers = _layers(weights, recurrent, biases, peepholes, found)
    cells = [(layer, layer.bias, functools.partial(cell, layer)) for layer in layers]
    return _run(x, lengths, [initial_h, initial_c], cells, direction, layout, site)


def _count(direction: Direction) -> int:
    return 2 if direction == "bidirectional" else 1
