"""Small seeded models with the troubles of real ones: plain rounding ruins each, and refining mends it."""

import numpy as np
import pytest
import tensorflow as tf

from modelbuild import BuildError
from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.matrices import Geometry
from modelbuild_quant.measure.parts import Part
from modelbuild_tflite.toolkit import flatbuffer
from quant.converted import Converted, normal, weights

COUNT = 64
IMAGES = normal(COUNT, 8, 8, 8)
#: Two channels are a hundred times the size of the rest, as in the first layers of a mobile classifier.
UNEVEN = np.float32([40, 40, *[0.4] * 14])


def conv(x, kernel, stride=1):
    return tf.nn.conv2d(x, kernel, stride, "SAME")


def hard_swish(x):
    return x * tf.nn.relu6(x + 3) * (1 / 6)


def through(activation, sizes=UNEVEN):
    def model(x):
        x = activation(conv(x, weights(1, 1, 8, 16) * sizes))
        x = tf.nn.depthwise_conv2d(x, weights(3, 3, 16, 1) * 4 / sizes[:, None], [1] * 4, "SAME")
        return conv(x, weights(1, 1, 16, 8))

    return model


def residual(x):
    x = conv(x, weights(1, 1, 8, 16) * UNEVEN)
    inner = tf.nn.relu(conv(x, weights(3, 3, 16, 16) / UNEVEN[:, None]))
    x += conv(inner, weights(1, 1, 16, 16) * UNEVEN)
    return tf.reshape(x, (1, -1)) @ (weights(1024, 8) / np.tile(UNEVEN, 64)[:, None])


def excited(x):
    x = tf.nn.relu(conv(x, weights(1, 1, 8, 16) * UNEVEN))
    means = tf.reduce_mean(x, (1, 2), keepdims=True)
    gate = tf.sigmoid(conv(means, weights(1, 1, 16, 16) / UNEVEN[:, None]))
    return conv(x * gate, weights(1, 1, 16, 8) / UNEVEN[:, None])


UNEVEN_MODELS = {
    "relu": through(tf.nn.relu),
    "relu6": through(tf.nn.relu6, UNEVEN / 20),
    "silu": through(tf.nn.silu),
    "hard_swish": through(hard_swish),
    "residual": residual,
    "excited": excited,
}


@pytest.mark.parametrize("name", UNEVEN_MODELS)
def test_uneven_channels_are_equalized_in_full_integer(tmp_path, name):
    source = Converted.of(tmp_path, UNEVEN_MODELS[name], x=IMAGES)
    refined = source.quantize("int8", require_integer=True)
    assert "equalize_channels" in refined.kept
    assert refined.error < 0.06
    assert source.quantize("int8", refine=False).error > 4 * refined.error


@pytest.mark.parametrize("activation", [tf.nn.relu, hard_swish])
def test_a_skip_is_equalized_apart_from_a_sum_whose_channels_are_all_wide(tmp_path, activation):
    def model(x):
        x = activation(conv(x, weights(1, 1, 8, 16) * UNEVEN))
        inner = tf.nn.depthwise_conv2d(x, weights(3, 3, 16, 1) * 4 / UNEVEN[:, None], [1] * 4, "SAME")
        return conv(conv(tf.nn.relu(inner), weights(1, 1, 16, 16) * 40) + x, weights(1, 1, 16, 8))

    source = Converted.of(tmp_path, model, x=IMAGES)
    refined = source.quantize("int8", require_integer=True)
    assert "equalize_skips" in refined.kept
    assert refined.error < 0.06
    assert source.quantize("int8", refine=False).error > 4 * refined.error


def test_a_constant_for_each_channel_is_repeated_along_rows_with_the_same_answers(tmp_path, monkeypatch):
    def model(x):
        return tf.nn.max_pool2d(x - np.float32([0.5, -1, 2]), 8, 8, "SAME")

    source = Converted.of(tmp_path, model, x=normal(8, 48, 48, 3))
    small = source.quantize("int8")
    monkeypatch.setattr("modelbuild_quant.lite.broadcasts._MOST_SIZE", 1)
    large = source.quantize("int8")
    shapes = [
        [list(each.shape) for each in flatbuffer.parse(one.content).subgraphs[0].tensors]
        for one in (small, large)
    ]
    assert [[1, 1, 48, 3] in each for each in shapes] == [False, True]
    assert large.error == small.error


def test_a_range_is_cut_where_the_activation_is_flat(tmp_path):
    source = Converted.of(
        tmp_path, lambda x: tf.tanh(x @ weights(8, 8) + np.float32([-60, *[0] * 7])), x=IMAGES
    )
    refined = source.quantize("int8")
    assert "cut_flat_ranges" in refined.kept
    assert refined.error < 0.4 * source.quantize("int8", refine=False).error


def test_rare_extremes_are_clipped(tmp_path):
    def model(x):
        return tf.tanh(tf.exp(x) @ weights(256, 8) / 4)

    source = Converted.of(tmp_path, model, x=normal(COUNT, 16, 256) * 1.3)
    refined = source.quantize("int8")
    assert "least_error_ranges" in refined.kept
    assert refined.error < source.quantize("int8", refine=False).error


@pytest.fixture(scope="module")
def correlated(tmp_path_factory):
    """Its inputs have a mean, and vary in few directions, as real features do."""

    def model(x):
        return conv(tf.nn.relu(conv(x, weights(3, 3, 96, 96), 2)), weights(1, 1, 96, 128))

    x = normal(COUNT, 8, 8, 8) @ normal(8, 96) + 2
    return Converted.of(tmp_path_factory.mktemp("correlated"), model, x=x)


@pytest.mark.parametrize(
    ("mode", "keys"), [("weight_int4", {}), ("weight_int4", {"block_size": 32}), ("weight_int8", {})]
)
def test_weights_are_rounded_by_the_data(correlated, mode, keys):
    refined, plain = (
        correlated.quantize(mode, calibration=True, refine=each, **keys) for each in (True, False)
    )
    assert refined.error < plain.error / 2
    assert refined.size_ratio < (0.18 if mode == "weight_int4" else 0.28)
    (step,) = (
        each for each in refined.records["quantization"]["refinements"] if each["name"] == "round_by_data"
    )
    assert step["kept"] and step["layers"] == 2 and step["error_after"] < step["error_before"]
    assert plain.records["quantization"]["refinements"] == []


def test_int4_convolutions_become_the_dense_layers_that_run_fast(correlated):
    fast, plain = correlated.quantize("weight_int4"), correlated.quantize("weight_int4", refine=False)
    assert ["float32", "int4"] in [types[:2] for types in fast.input_types("FULLY_CONNECTED")]
    assert ["int4"] not in fast.input_types("DEQUANTIZE") and not plain.input_types("FULLY_CONNECTED")
    assert fast.error < 1.05 * plain.error


@pytest.mark.parametrize("mode", ["int8", "weight_int4"])
def test_equal_inputs_give_equal_bytes(correlated, mode):
    first, second = (correlated.quantize(mode, calibration=True) for _ in range(2))
    assert first.kept and first.content == second.content


def test_biases_are_corrected_where_rounding_by_the_data_did_not_help(correlated, monkeypatch):
    monkeypatch.setattr("modelbuild_quant.refine.round_by_data._rounded", lambda weights, *_: 0 * weights)
    refined = correlated.quantize("weight_int4", calibration=True)
    assert refined.kept[-1:] == ["correct_biases"] and "round_by_data" not in refined.kept
    assert refined.error < 0.9 * correlated.quantize("weight_int4").error


def test_few_samples_are_carried_when_activations_are_large(correlated, monkeypatch):
    monkeypatch.setattr("modelbuild_quant.measure.walk._MEMORY", 500_000)
    monkeypatch.setattr("modelbuild_quant.measure.walk._CALM_LAYERS", 1)
    assert (
        correlated.quantize("weight_int4", calibration=True).error
        < correlated.quantize("weight_int4").error / 2
    )


def test_a_part_of_a_model_reads_its_variables_as_they_were_saved(tmp_path):
    module, saved = tf.Module(), normal(1, 64)
    module.memory = tf.Variable(saved)

    def model(x):
        y = x * module.memory
        module.memory.assign(y)
        return y + 1

    source = Converted.of(tmp_path, model, module=module, x=normal(4, 64))
    flow = Dataflow(flatbuffer.clone(source.quantize("weight_int8").model))
    (product,) = (op.outputs[0] for op in flow.ops if flow.op_name(op) == "MUL")
    part = Part(flow, flow.subgraph.inputs, [product])
    np.testing.assert_allclose(part({flow.subgraph.inputs[0]: np.ones((1, 64), np.float32)})[product], saved)


def test_patches_times_matrices_is_the_convolution(tmp_path):
    def model(x):
        return [
            tf.nn.conv2d(x, weights(3, 2, 4, 6), 2, "SAME"),
            tf.nn.conv2d(x, weights(3, 3, 8, 5), 1, "VALID", dilations=2),
            tf.nn.depthwise_conv2d(x, weights(3, 3, 8, 2), [1, 2, 2, 1], "SAME"),
        ]

    flow = Dataflow(flatbuffer.load(Converted.of(tmp_path, model, x=IMAGES[:1]).folder / "model.tflite"))
    layers = [op for op in flow.ops if flow.has_own_weights(op)]
    assert len(layers) == 3
    for op in layers:
        values = Part(flow, flow.subgraph.inputs, op.inputs[:1] + op.outputs)(
            {flow.subgraph.inputs[0]: IMAGES[:1]}
        )
        geometry = Geometry.of(flow, op)
        products = geometry.patches(values[op.inputs[0]]) @ geometry.matrices(flow.constant(op.inputs[1])).mT
        np.testing.assert_allclose(np.hstack(products).ravel(), values[op.outputs[0]].ravel(), atol=1e-4)


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    """One channel of its residual stream, and of what its normalizations give, dwarfs the rest."""
    outlier = np.float32([60, *[1] * 31])

    def norm(x):
        mean, variance = tf.nn.moments(x, -1, keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5) * 8

    def model(x):
        x = x @ (weights(32, 32) * outlier) + 3 * (outlier - 1)
        q, k, v = (norm(x) @ (weights(32, 32, seed=seed) * 2 / outlier[:, None]) for seed in (2, 3, 4))
        x += tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 4) @ v @ weights(32, 32, seed=5)
        return norm(x) @ (weights(32, 8) / outlier[:, None])

    return Converted.of(tmp_path_factory.mktemp("transformer"), model, x=normal(COUNT, 12, 32))


@pytest.mark.parametrize("require_integer", [False, True])
def test_a_transformers_outliers_stay_out_of_int8(transformer, require_integer):
    refined = transformer.quantize("int8", require_integer=require_integer)
    assert {"spare_normalizations", "smooth_outliers"} <= set(refined.kept)
    assert refined.input_types("RSQRT")[0] == ["int16" if require_integer else "float32"]
    assert {types[0] for types in refined.input_types("FULLY_CONNECTED")} == {"int8"}
    assert refined.error < transformer.quantize("int8", refine=False).error / (2 if require_integer else 3)


def test_dynamic_smooths_outliers_too(transformer):
    refined = transformer.quantize("dynamic", calibration=True, min_elements=0)
    assert "smooth_outliers" in refined.kept
    assert refined.error < transformer.quantize("dynamic", min_elements=0).error / 2


@pytest.fixture(scope="module")
def logarithm(tmp_path_factory):
    def model(x):
        features = tf.math.log(tf.add(x, 1e-6, name="floor"), name="logarithm") / 4
        return tf.nn.relu(features @ weights(64, 64)) @ weights(64, 16)

    return Converted.of(tmp_path_factory.mktemp("logarithm"), model, x=np.exp(3 * normal(COUNT, 64)))


def test_layers_are_ranked_by_their_effect_on_the_outputs(logarithm):
    layers = logarithm.quantize("int8", refine=False).records["layers"]
    worst = sorted(layers, key=lambda layer: -layer["effect"])
    assert {layer["name"] for layer in worst[:2]} == {"floor", "logarithm"}
    assert worst[1]["effect"] > 10 * worst[2]["effect"]


def test_the_worst_layer_is_found_without_trying_each(tmp_path, monkeypatch):
    def model(x):
        for seed in range(24):
            if seed == 17:
                x = tf.math.log(tf.exp(6 * x), name="culprit") / 6
            x = tf.tanh(x @ np.linalg.qr(normal(16, 16, seed=seed))[0] * 1.2)
        return x

    source = Converted.of(tmp_path, model, x=normal(16, 16))
    monkeypatch.setattr("modelbuild_quant.measure.bench._RANKING_BYTES", 200_000_000)
    layers = source.quantize("int8", refine=False).records["layers"]
    assert any(word in max(layers, key=lambda layer: layer["effect"])["name"] for word in ("culprit", "Exp"))


def test_the_ops_that_destroy_the_model_stay_float_and_are_named(logarithm):
    refined = logarithm.quantize("int8")
    assert [layer["op"] for layer in refined.float_layers] == ["ADD", "LOG"]
    assert "moves the model's outputs" in refined.float_layers[1]["reason"]
    assert "LOG" in refined.warnings[0]
    assert refined.error < 0.05


def test_the_normalization_of_raw_columns_stays_float(tmp_path):
    sizes = np.float32([30000, *[1] * 15])
    source = Converted.of(
        tmp_path, lambda x: tf.tanh((x - sizes) / sizes) @ weights(16, 8), x=(normal(COUNT, 16) + 1) * sizes
    )
    refined = source.quantize("int8")
    assert refined.error < 0.05 and refined.input_types("FULLY_CONNECTED")[0][0] == "int8"


def test_require_integer_fails_with_the_op_and_the_reason(logarithm, tmp_path):
    with pytest.raises(BuildError, match=r"LOG at `logarithm` \(.*moves the model's outputs"):
        logarithm.quantize("int8", require_integer=True)
    with pytest.raises(BuildError, match=r"SIN at .*no integer kernel"):
        Converted.of(tmp_path, lambda x: tf.sin(x @ weights(8, 8)) @ weights(8, 8), x=IMAGES).quantize(
            "int8", require_integer=True
        )


def test_an_op_that_micro_has_only_in_float_stays_float(logarithm):
    quantized = logarithm.quantize("int8", runtime="micro", refine=False)
    assert [(layer["op"], layer["reason"]) for layer in quantized.float_layers] == [
        ("LOG", "TFLite Micro has no int8 kernel for it")
    ]
