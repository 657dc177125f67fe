"""Every mode on each kind of model: the result runs, is close to the float model, and is smaller."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from modelbuild_tflite.toolkit import flatbuffer
from quant.converted import SAMPLES, Converted, normal, weights

#: The most error, and the largest share of the float size.
LIMITS = {
    "float16": (0.002, 0.6),
    "dynamic": (0.03, 0.42),
    "weight_int8": (0.02, 0.42),
    "weight_int4": (0.3, 0.3),
    "int8": (0.08, 0.45),
    "int16x8": (0.02, 0.5),
}


def convolutions(folder):
    def model(x):
        x = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 8, 32), 1, "SAME") + weights(32))
        x = tf.nn.depthwise_conv2d(x, weights(7, 7, 32, 1) * 6, [1, 1, 1, 1], "SAME")
        x = tf.nn.conv2d(x, weights(3, 3, 16, 32), 1, "SAME")  # Two groups.
        return tf.nn.conv2d_transpose(x, weights(3, 3, 16, 32), [1, 16, 16, 16], 2)

    return Converted.of(folder, model, x=normal(SAMPLES, 8, 8, 8))


def embeddings(folder):
    def model(ids):
        narrow, odd, wide = (tf.gather(normal(200, width), ids) for width in (32, 33, 256))
        attention = tf.nn.softmax(tf.matmul(narrow, narrow, transpose_b=True) / 32)
        return {"attended": attention @ wide, "odd": odd}

    return Converted.of(folder, model, ids=np.random.default_rng(0).integers(0, 200, (SAMPLES, 6), np.int32))


def loop(folder):
    def model(x):
        def step(time, state):
            return time + 1, tf.tanh(x[:, time] @ weights(64, 64) + state @ weights(64, 64, seed=2))

        return tf.while_loop(lambda time, _: time < 5, step, (0, tf.zeros((1, 64))))[1]

    return Converted.of(folder, model, x=normal(SAMPLES, 5, 64))


def branches(folder):
    def model(x):
        return tf.cond(
            x[0, 0] > 0.3, lambda: x @ weights(64, 64), lambda: tf.nn.relu(x @ weights(64, 64, seed=2))
        )

    return Converted.of(folder, model, x=normal(SAMPLES, 64))


def state(folder):
    module = tf.Module()
    module.memory = tf.Variable(tf.zeros((1, 64)))

    def model(x):
        module.memory.assign(tf.tanh(x @ weights(64, 64) + module.memory @ weights(64, 64, seed=2)))
        return module.memory @ weights(64, 64)

    return Converted.of(folder, model, module=module, x=normal(SAMPLES, 64))


def shared_weights(folder):
    shared = weights(128, 128)
    functions = {"twice": lambda x: tf.nn.relu(x @ shared) @ shared, "once": lambda x: (100 * x) @ shared}
    return Converted.of(folder, functions, x=normal(SAMPLES, 128))


def fused_lstm(folder):
    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential([tf_keras.Input((5, 64), batch_size=1, name="x"), tf_keras.layers.LSTM(64)])
    content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    return Converted(folder, content, {"x": normal(SAMPLES, 5, 64)})


@pytest.fixture(scope="module")
def converted(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("mode", LIMITS)
@pytest.mark.parametrize(
    "converted", [convolutions, embeddings, loop, branches, state, shared_weights, fused_lstm], indirect=True
)
def test_the_result_is_close_and_small(converted, mode):
    quantized = converted.quantize(mode)
    most_error, most_size = LIMITS[mode]
    assert 0 < quantized.error < most_error
    assert quantized.size_ratio < most_size
    assert quantized.records["quantization"]["weights_share"] > 0.95
    assert quantized.interface.quantization == mode
    assert max(layer["error"] for layer in quantized.records["layers"]) > 0


@pytest.mark.parametrize("converted", [convolutions], indirect=True)
@pytest.mark.parametrize("mode", ["dynamic", "weight_int8", "int8", "int16x8"])
def test_per_tensor_weights_have_one_scale(converted, mode):
    def most_scales(quantized):
        parameters = [tensor.quantization for tensor in quantized.model.subgraphs[0].tensors]
        return max(len(each.scale) for each in parameters if each)

    per_tensor = converted.quantize(mode, per_channel=False)
    assert (most_scales(per_tensor), most_scales(converted.quantize(mode))) == (1, 32)
    assert per_tensor.error < 0.08


@pytest.mark.parametrize("converted", [loop], indirect=True)
def test_a_loop_computes_in_int8_without_being_unrolled(converted):
    quantized = converted.quantize("int8")
    assert quantized.input_types("WHILE")
    assert [types[:2] for types in quantized.input_types("FULLY_CONNECTED")] == [["int8", "int8"]] * 2


@pytest.mark.parametrize("converted", [branches, loop, shared_weights], indirect=True)
def test_losses_come_only_from_tensors_that_a_call_computed(converted):
    first, second = (converted.quantize("int8").records["layers"] for _ in range(2))
    assert first == second
    assert all(0 < layer["error"] < 0.05 for layer in first if "matmul" in layer["name"].lower())


@pytest.mark.parametrize("converted", [fused_lstm], indirect=True)
def test_a_fused_lstm_computes_in_int8_unless_skipped(converted):
    lstm = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    assert "float32" not in converted.quantize("int8").input_types(lstm)[0]
    skipped = converted.quantize("int8", skip=(lstm,))
    assert set(skipped.input_types(lstm)[0]) == {"float32"}
    assert skipped.error < 0.02


@pytest.mark.parametrize("mode", ["float16", "dynamic", "weight_int4", "int8", "int16x8"])
def test_the_builtin_layers_around_a_flex_op_shrink(tmp_path, mode):
    def model(x):
        inverse = tf.linalg.inv(tf.reshape(x @ weights(64, 64), (8, 8)))
        return tf.reshape(inverse, (1, 64)) @ weights(64, 64, seed=2)

    quantized = Converted.of(tmp_path, model, flex=True, x=normal(SAMPLES, 64)).quantize(mode)
    assert quantized.input_types("FlexMatrixInverse") == [["float32"]]
    assert quantized.records["quantization"]["weights_share"] == 1
    assert quantized.size_ratio < LIMITS[mode][1]


def test_a_signature_without_samples_gets_int8_weights_and_a_warning(tmp_path):
    functions = {"seen": lambda x: x @ weights(64, 64), "unseen": lambda x: x @ weights(64, 64, seed=2)}
    quantized = Converted.of(tmp_path, functions, signatures=["seen"], x=normal(SAMPLES, 64)).quantize("int8")
    assert sorted(quantized.input_types("FULLY_CONNECTED")) == [["float32", "int8"], ["int8", "int8"]]
    assert "FULLY_CONNECTED" in quantized.warnings[0]


@pytest.mark.parametrize("mode", ["float16", "int8", "int16x8"])
def test_a_mask_of_minus_a_billion_does_not_erase_the_scores(tmp_path, mode):
    mask = np.triu(np.full((16, 16), -1e9, np.float32), 1)
    source = Converted.of(tmp_path, lambda x: tf.nn.softmax(tf.tanh(x) + mask), x=normal(SAMPLES, 16, 16))
    assert source.quantize(mode).error < 0.02


def test_weights_beyond_float16_stay_float_for_that_reason(tmp_path):
    huge = normal(64, 64) * 1e6
    quantized = Converted.of(tmp_path, lambda x: x @ huge, x=normal(SAMPLES, 64)).quantize("float16")
    assert "range of float16" in quantized.float_layers[0]["reason"]
    assert "range of float16" in quantized.warnings[0]


def test_int4_blocks_beat_channels_and_keep_the_activation_without_xnnpack(tmp_path):
    uneven = weights(256, 64) * np.repeat([8, 1, 1, 1], 64)[:, None]
    x = normal(SAMPLES, 256) / np.repeat(np.float32([8, 1, 1, 1]), 64)
    source = Converted.of(tmp_path, lambda x: tf.nn.relu(x @ uneven), x=x)
    blocks = source.quantize("weight_int4", block_size=32)
    assert blocks.error < source.quantize("weight_int4").error / 2
    builtin = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    run = Interpreter(
        model_content=blocks.content, experimental_op_resolver_type=builtin
    ).get_signature_runner()
    assert run(x=x[:1])["output_0"].min() == 0


@pytest.mark.parametrize("converted", [convolutions], indirect=True)
def test_float16_tells_delegates_what_precision_they_may_use(converted):
    def support(**keys):
        return flatbuffer.metadata(converted.quantize("float16", **keys).model)["reduced_precision_support"]

    assert support() == b"fp16accfp32"
    assert support(accumulation="float16") == b"fp16accfp16"
    assert support(allow_bfloat16=True) == b"fp16bf16accfp32"
