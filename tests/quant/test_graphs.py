"""The integer modes on graphs of awkward forms, on which the stock quantizers go wrong."""

import copy
import random

import numpy as np
import pytest
import tensorflow as tf

from modelbuild_tflite.toolkit import flatbuffer
from quant.converted import SAMPLES, Converted, normal, weights

INPUTS = {"x": normal(SAMPLES, 2, 2, 16), "y": normal(SAMPLES, 2, 2, 16, seed=1)}
PRUNED = normal(3, 3, 16, 16) / 12 * np.float32([0, 1e-20, *[1] * 14])
STEPS = [
    lambda a, b: tf.nn.relu(tf.nn.conv2d(a, PRUNED, 1, "SAME") + normal(16)),
    lambda a, b: a @ weights(16, 16),
    lambda a, b: a + b,
    lambda a, b: b + tf.nn.relu(-tf.abs(a) - 1),
    lambda a, b: tf.sigmoid(a),
    lambda a, b: tf.sin(a),
    lambda a, b: tf.maximum(a, b),
    lambda a, b: tf.minimum(a, 0.5),
    lambda a, b: tf.where(normal(16) > 0, a, b),
    lambda a, b: tf.concat([a, b], 1)[:, 1:3],
    lambda a, b: tf.concat(tf.split(a, 2, -1)[::-1], -1),
]


@pytest.mark.parametrize("seed", range(16))
def test_a_random_graph_with_random_float_ops_stays_close(tmp_path, seed):
    choose = random.Random(seed)

    def model(x, y):
        values = [x, y]
        for step in choose.choices(STEPS, k=5):
            values.append(step(choose.choice(values[-2:]), choose.choice(values)))
        # Outputs may repeat, be inputs or be constant.
        return [values[-1], *choose.choices([*values, weights(200)], k=2)]

    source = Converted.of(tmp_path, model, **INPUTS)
    ops = sorted(map(flatbuffer.opcode_name, flatbuffer.load(source.folder / "model.tflite").operatorCodes))
    for mode, io, most_error in (("int8", "uint8", 0.06), ("int16x8", "int16", 0.02)):
        quantized = source.quantize(mode, io=io, skip=(choose.choice(ops),))
        signature = quantized.interface.signature()
        assert {port.dtype for port in signature.inputs + signature.outputs} == {io}
        assert quantized.error < most_error


@pytest.mark.parametrize(
    "narrow",
    [
        lambda x: tf.maximum(x, 0.5),
        lambda x: tf.where(np.arange(16) == 0, x, tf.tanh(x)),
        lambda x: tf.concat([x[..., :1], tf.tanh(x)], -1),
    ],
    ids=["maximum", "where", "concat"],
)
def test_a_narrow_result_does_not_clip_what_other_ops_read(tmp_path, narrow):
    x = INPUTS["x"] * np.float32([1, *[10] * 15])
    source = Converted.of(tmp_path, lambda x: {"narrow": narrow(x), "other": x @ weights(16, 16)}, x=x)
    assert source.quantize("int8").errors["serving_default", "other"] < 0.03


@pytest.mark.parametrize("mode", ["dynamic", "weight_int8"])
def test_a_table_that_is_tied_to_a_dense_layer_is_stored_once(tmp_path, mode):
    table = weights(500, 64)
    ids = np.arange(SAMPLES, dtype=np.int32)[:, None]
    source = Converted.of(tmp_path, lambda x: tf.matmul(tf.gather(table, x), table, transpose_b=True), x=ids)
    quantized = source.quantize(mode)
    assert len(quantized.content) < 1.4 * 500 * 64
    assert quantized.error < 0.02


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_steep_softplus_stays_float(tmp_path, mode):
    quantized = Converted.of(tmp_path, lambda x: tf.nn.softplus(4 * x), x=INPUTS["x"]).quantize(mode)
    assert [layer["op"] for layer in quantized.float_layers] == ["EXP", "ADD", "LOG"]
    assert quantized.error < 0.02


def test_an_unrolled_loop_stores_its_scales_once(tmp_path):
    def model(x):
        for _ in range(20):
            x = tf.tanh(x @ weights(16, 16) * 2)
        return x

    (subgraph,) = Converted.of(tmp_path, model, x=normal(SAMPLES, 16)).quantize("int8").model.subgraphs
    assert sum(flatbuffer.indices(tensor.shape) == [16, 16] for tensor in subgraph.tensors) == 1


@pytest.mark.parametrize("mode", ["dynamic", "int8", "int16x8"])
def test_two_signatures_of_one_subgraph_both_survive(tmp_path, mode):
    single = Converted.of(tmp_path / "single", lambda x: x @ weights(64, 64), x=normal(SAMPLES, 64))
    model = flatbuffer.load(single.folder / "model.tflite")
    model.signatureDefs.append(copy.copy(model.signatureDefs[0]))
    model.signatureDefs[0].signatureKey = b"serve"
    quantized = Converted(tmp_path, flatbuffer.to_bytes(model), {"x": normal(SAMPLES, 64)}).quantize(mode)
    assert [signature.name for signature in quantized.interface.signatures] == ["serve", "serving_default"]
    assert len(quantized.input_types("FULLY_CONNECTED")) == 1
    assert len(quantized.errors) == 2 and quantized.error < 0.03


def test_a_split_with_an_unused_part_computes_in_int8(tmp_path):
    def model(x):
        first, _, third, _ = tf.split(x @ weights(16, 16), 4, -1)
        return first * third

    quantized = Converted.of(tmp_path, model, x=INPUTS["x"]).quantize("int8", io="int8")
    assert "float32" not in map(flatbuffer.dtype_name, quantized.model.subgraphs[0].tensors)
    assert quantized.error < 0.06


def test_the_last_layer_goes_by_its_outputs_name(tmp_path):
    def model(x):
        return {"logits": tf.nn.relu(x @ weights(64, 64)) @ weights(64, 64, seed=2)}

    quantized = Converted.of(tmp_path, model, x=normal(SAMPLES, 64)).quantize("dynamic", skip=("logits",))
    assert [types[1] for types in quantized.input_types("FULLY_CONNECTED")] == ["int8", "float32"]
