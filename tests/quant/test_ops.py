"""The integer modes get each op right, or leave it float."""

import numpy as np
import pytest
import tensorflow as tf

from modelbuild_quant.lite.kernels import INT16_VERSIONS
from modelbuild_tflite.toolkit import flatbuffer
from quant.converted import SAMPLES, Converted, normal, weights


def every_op(x, y):
    positive, flat = tf.abs(x) + 1, tf.reshape(x, (1, 64))
    pad = [[0, 0], [1, 1], [1, 1], [0, 0]]
    results = [
        x + y, x - y, x * y, x * weights(4), x / positive, tf.maximum(x, y), tf.minimum(x, 3 * y), -x,
        tf.exp(x), tf.math.log(positive), tf.math.rsqrt(positive), tf.sqrt(positive), tf.square(x), tf.sin(x),
        tf.math.squared_difference(x, y), tf.sigmoid(x), tf.tanh(x), tf.nn.softmax(x), tf.nn.log_softmax(x),
        tf.nn.relu(x), tf.nn.relu6(4 * x + y), tf.nn.relu6(y), tf.nn.leaky_relu(x), tf.nn.elu(x),
        tf.nn.gelu(x), tf.nn.avg_pool2d(x, 2, 2, "VALID"), tf.nn.max_pool2d(x, 2, 2, "VALID"),
        tf.nn.l2_normalize(x, -1), tf.reduce_mean(x, (1, 2)), tf.reduce_sum(positive, (1, 2)),
        tf.reduce_max(x, 1), tf.reduce_min(x, 1), tf.concat([x, 5 * y], -1), tf.stack([x, 5 * y]),
        tf.split(x, 2, -1)[1], tf.split(x, [1, 3], -1)[1], tf.add_n(tf.unstack(x, axis=2)), x[:, ::2],
        tf.slice(x, [0, 1, 1, 1], [1, 2, 2, 2]), tf.transpose(x, [0, 2, 3, 1]), tf.pad(x, pad),
        tf.pad(x, pad, constant_values=7.0), tf.pad(x, pad, "REFLECT"), tf.tile(x, [1, 2, 1, 1]),
        tf.image.resize(x, (8, 8)), tf.image.resize(x, (8, 8), "nearest"), tf.nn.space_to_depth(x, 2),
        tf.space_to_batch(x, [2, 2], [[0, 0], [0, 0]]),
        tf.batch_to_space(tf.reshape(y, (4, 2, 2, 4)), [2, 2], [[0, 0], [0, 0]]),
        x @ y, flat @ weights(64, 8), flat @ tf.reshape(y, (64, 1)), tf.where(x > 100, x, y),
        tf.gather(x, [2, 0], axis=1), tf.nn.conv2d(x, weights(3, 3, 4, 4), 1, "SAME"),
        tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 1), [1] * 4, "SAME"),
        tf.nn.conv2d_transpose(x, weights(3, 3, 4, 4), [1, 8, 8, 4], 2),
        tf.broadcast_to(tf.reshape(x, (1, 1, 4, 4, 2, 2)), (1, 2, 4, 4, 2, 2)),
        tf.where(x[..., :1] < 100, x, y),
    ]  # fmt: skip
    return {f"{number}_{result.op.type}": result for number, result in enumerate(results)}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    x, y = (np.clip(normal(SAMPLES, 4, 4, 4, seed=seed), -2, 2) for seed in (0, 1))
    return Converted.of(tmp_path_factory.mktemp("ops"), every_op, x=x, y=y)


@pytest.mark.parametrize(("mode", "most_error"), [("int8", 0.07), ("int16x8", 0.01)])
def test_each_output_is_close(converted, mode, most_error):
    errors = converted.quantize(mode).errors
    assert {name: error for name, error in errors.items() if not error < most_error} == {}


def test_the_listed_ops_compute_in_int16(converted):
    quantized = converted.quantize("int16x8")
    present = {flatbuffer.opcode_name(opcode) for opcode in quantized.model.operatorCodes}
    # The converter turns these into RESHAPE when shapes are known.
    assert INT16_VERSIONS.keys() - present == {"EXPAND_DIMS", "SQUEEZE"}
    for op in INT16_VERSIONS.keys() & present:
        assert any("int16" in types for types in quantized.input_types(op)), op
