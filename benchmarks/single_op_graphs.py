"""The graphs of `single_ops.py`: by name, a function and the shape and type of each of its inputs."""

import numpy as np
import tensorflow as tf


def floats(*shape):
    return shape, tf.float32


def integers(*shape):
    return shape, tf.int32


def flags(*shape):
    return shape, tf.bool


def weights(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def each(module, names, *inputs, suffix=""):
    return {name + suffix: (getattr(module, name), *inputs) for name in names.split()}


def with_arguments(module, names, spec, suffix="", **arguments):
    def graph(function):
        return (lambda x: function(x, **arguments)), spec

    return {name + suffix: graph(getattr(module, name)) for name in names.split()}


def standardized(x, axes, epsilon):
    mean, variance = tf.nn.moments(x, axes, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + epsilon)


def convolved(x):
    return tf.nn.conv2d(x, weights(3, 3, 3, 4), 1, "VALID") + weights(4)


def attention(x, mask=0):
    return tf.nn.softmax(x @ weights(8, 8) @ tf.linalg.matrix_transpose(x) + mask) @ x


def doubled_until_large(x):
    return tf.while_loop(lambda y: tf.reduce_sum(y) < 100, lambda y: [y * 2], [tf.abs(x)])


MATRIX, IMAGE, SEQUENCE, COUNT = floats(4, 8), floats(1, 8, 8, 3), floats(1, None, 8), integers()

ELEMENTWISE = {
    **each(tf.math, "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor", MATRIX),
    **each(tf.math, "is_finite is_nan log log1p log_sigmoid negative reciprocal rint round rsqrt", MATRIX),
    **each(tf.math, "sigmoid sign sin sinh softplus softsign sqrt square tan tanh", MATRIX),
    **each(tf.nn, "crelu elu gelu leaky_relu log_softmax relu relu6 selu silu softmax", MATRIX),
    **each(tf.math, "add atan2 divide divide_no_nan equal floordiv floormod greater", MATRIX, floats(8)),
    **each(tf.math, "less_equal maximum minimum multiply pow squared_difference", MATRIX, floats(8)),
    **each(tf.math, "subtract xlogy", MATRIX, floats(8)),
    **each(tf.math, "abs negative sign square", integers(6), suffix="_int"),
    **each(
        tf.math, "add floordiv floormod less maximum multiply pow", integers(6), integers(6), suffix="_int"
    ),
    **each(tf.bitwise, "bitwise_xor right_shift", integers(6), integers(6)),
    **each(tf.math, "logical_and logical_or logical_xor", flags(6), flags(6)),
    **{
        f"cast_to_{dtype}": (lambda x, dtype=dtype: tf.cast(x * 100, dtype), MATRIX)
        for dtype in ("bool", "float16", "int8", "int32", "int64", "uint8")
    },
    "cast_from_uint8": (lambda x: tf.cast(x, tf.float32) / 255 > 0.2, ((64,), tf.uint8)),
    "clip_by_value": (lambda x: tf.clip_by_value(x, -50.0, 0.25), MATRIX),
    "clip_by_norm": (lambda x: tf.clip_by_norm(x, 5.0), MATRIX),
    "fake_quant": (lambda x: tf.quantization.fake_quant_with_min_max_args(x, -2, 2), MATRIX),
    "gelu_tanh": (lambda x: tf.nn.gelu(x, approximate=True), MATRIX),
    "hard_swish": (lambda x: x * tf.nn.relu6(x + 3) / 6, MATRIX),
    "mish": (lambda x: x * tf.tanh(tf.math.softplus(x)), MATRIX),
    "select": (tf.where, flags(4, 8), MATRIX, MATRIX),
    "masked": (lambda x: tf.where(tf.equal(x, -1.0), 0.0, x), MATRIX),
    "bucketize": (lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[-1.0, 0.1, 40.0]), MATRIX),
}

REDUCTIONS = {
    **with_arguments(tf.math, "argmax argmin cumsum l2_normalize reduce_euclidean_norm", MATRIX, axis=1),
    **with_arguments(
        tf.math, "reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod", MATRIX, axis=1
    ),
    **with_arguments(tf.math, "reduce_std reduce_sum reduce_variance", MATRIX, axis=1),
    **with_arguments(tf.math, "cumsum reduce_max reduce_mean reduce_sum", SEQUENCE, "_long", axis=1),
    **with_arguments(tf.math, "argmax cumsum reduce_prod reduce_sum", integers(2, 6), "_int", axis=1),
    **each(tf.math, "reduce_all reduce_any", flags(4)),
    **each(tf.math, "count_nonzero", MATRIX),
    **each(tf, "argsort norm sort", MATRIX),
    "argmax_of_sigmoid": (lambda x: tf.argmax(tf.sigmoid(x @ weights(8, 8)), 1), MATRIX),
    "argmax_of_positions": (lambda x: tf.argmax(tf.reshape(convolved(x), [36, 4])), IMAGE),
    "top_k": (tf.math.top_k, MATRIX, COUNT),
    "top_k_of_softmax": (lambda x: tf.math.top_k(tf.nn.softmax(x), 3), MATRIX),
    "layer_norm": (lambda x: standardized(x @ weights(8, 8) + weights(8), [1], 1e-12), MATRIX),
    "instance_norm": (lambda x: standardized(convolved(x), [1, 2], 1e-5), IMAGE),
    "unit_norm": (lambda x: tf.math.l2_normalize(x, 1, epsilon=1e-7), MATRIX),
    "per_image_standardization": (tf.image.per_image_standardization, IMAGE),
    "local_response_normalization": (tf.nn.local_response_normalization, IMAGE),
}

LAYERS = {
    "matmul": (tf.matmul, MATRIX, floats(8, 3)),
    "dense": (lambda x: tf.nn.relu(x @ weights(8, 3) + weights(3)), floats(None, 8)),
    "batch_matmul": (tf.matmul, floats(2, 4, 8), floats(2, 8, 3)),
    "einsum": (lambda x: tf.einsum("btd,dhk->bthk", x, weights(8, 2, 4)), floats(1, 4, 8)),
    "attention": (attention, SEQUENCE),
    "masked_attention": (
        lambda x, mask: attention(x, (1 - tf.cast(mask, tf.float32)) * -1e4),
        floats(1, 6, 8),
        integers(1, 1, 6),
    ),
    "conv1d": (lambda x: tf.nn.conv1d(x, weights(5, 8, 4), 2, "SAME"), SEQUENCE),
    "conv2d": (convolved, floats(None, None, None, 3)),
    "dilated_conv": (lambda x: tf.nn.conv2d(x, weights(3, 3, 3, 4), 1, "SAME", dilations=2), IMAGE),
    "depthwise_conv": (lambda x: tf.nn.depthwise_conv2d(x, weights(3, 3, 3, 2), [1] * 4, "SAME"), IMAGE),
    "conv_transpose": (lambda x: tf.nn.conv2d_transpose(x, weights(3, 3, 2, 3), [1, 16, 16, 2], 2), IMAGE),
    "conv3d": (lambda x: tf.nn.conv3d(x, weights(2, 2, 2, 3, 2), [1] * 5, "SAME"), floats(1, 4, 4, 4, 3)),
    **with_arguments(
        tf.nn, "avg_pool2d max_pool2d", floats(1, None, None, 3), ksize=3, strides=2, padding="SAME"
    ),
    **{
        f"resize_{method}": (lambda x, method=method: tf.image.resize(x, [13, 5], method), IMAGE)
        for method in ("bilinear", "nearest")
    },
    **each(tf.image, "flip_left_right rgb_to_grayscale rot90", IMAGE),
    "rfft": (lambda x: tf.abs(tf.signal.rfft(x)), floats(2, 16)),
    "log_spectrogram": (lambda x: tf.math.log(tf.abs(tf.signal.stft(x, 32, 16)) + 1e-6), floats(256)),
    "non_max_suppression": (lambda x, y: tf.image.non_max_suppression(x, y, 4), floats(9, 4), floats(9)),
}

INDICES = {
    "gather": (tf.gather, MATRIX, integers(5)),
    "gather_of_ids": (lambda x: tf.gather(weights(300, 4), x), integers(None, None)),
    "gather_of_floats": (lambda x: tf.gather(weights(50, 4), tf.cast(x, tf.int32)), floats(1, 6)),
    "gather_shifted": (lambda x: tf.gather(weights(50, 4), x - 20), integers(6)),
    "gather_clipped": (lambda x: tf.gather(weights(50, 4), tf.clip_by_value(x, 0, 49)), integers(6)),
    "gather_by_row": (lambda x, y: tf.gather(x, y, batch_dims=1), MATRIX, integers(4, 2)),
    "gather_nd": (tf.gather_nd, MATRIX, integers(5, 2)),
    "scatter_nd": (lambda x, y: tf.scatter_nd(x, y, [8]), integers(5, 1), floats(5)),
    **each(tf, "tensor_scatter_nd_add tensor_scatter_nd_update", floats(8), integers(5, 1), floats(5)),
    "tensor_scatter_nd_update_2d": (tf.tensor_scatter_nd_update, MATRIX, integers(9, 2), floats(9)),
    "sparse_to_dense": (
        lambda x, y: tf.raw_ops.SparseToDense(
            sparse_indices=x, output_shape=[9], sparse_values=y, default_value=0.0, validate_indices=False
        ),
        integers(4),
        floats(4),
    ),
    "invert_permutation": (tf.math.invert_permutation, integers(6)),
    "segment_sum": (tf.math.segment_sum, MATRIX, integers(4)),
    **{
        name: (lambda x, ids, name=name: getattr(tf.math, name)(x, ids, 5), MATRIX, integers(4))
        for name in ("unsorted_segment_max", "unsorted_segment_prod", "unsorted_segment_sum")
    },
    "one_hot": (lambda x: tf.one_hot(x, 7), integers(5)),
    "one_hot_of_depth": (tf.one_hot, integers(5), COUNT),
    "unique": (tf.unique, integers(9)),
    "where": (lambda x: tf.where(x > 0.5), MATRIX),
    "boolean_mask": (tf.boolean_mask, MATRIX, flags(4)),
    "sequence_mask": (lambda x: tf.sequence_mask(x, 6), integers(3)),
    "reverse_sequence": (lambda x, y: tf.reverse_sequence(x, y, 1, 0), MATRIX, integers(4)),
    "searchsorted": (lambda x: tf.searchsorted(np.sort(weights(8)), x), floats(5)),
}

SHAPES = {
    "broadcast_dynamic_shape": (tf.broadcast_dynamic_shape, integers(3), integers(3)),
    "broadcast_to": (tf.broadcast_to, floats(1), integers(2)),
    "fill": (tf.fill, integers(2), floats()),
    "range": (tf.range, COUNT),
    "range_of_floats": (lambda x: tf.range(0.0, x, 0.25), floats()),
    "linspace": (lambda x, y: tf.linspace(x, y, 5), floats(), floats()),
    "eye": (tf.eye, COUNT),
    "slice": (tf.slice, MATRIX, integers(2), integers(2)),
    "strided_slice": (lambda x, y, z: x[:, y:z], MATRIX, COUNT, COUNT),
    "row": (lambda x, y: x[y], MATRIX, COUNT),
    "tile": (tf.tile, MATRIX, integers(2)),
    "pad": (tf.pad, MATRIX, integers(2, 2)),
    "mirror_pad": (lambda x, y: tf.pad(x, y, "REFLECT"), MATRIX, integers(2, 2)),
    "repeat": (tf.repeat, floats(4), integers(4)),
    "roll": (lambda x: tf.roll(x, 3, 1), SEQUENCE),
    "reshape": (lambda x: tf.reshape(x, [-1, 2, 4]), SEQUENCE),
    "reverse": (lambda x: tf.reverse(x, [1]), SEQUENCE),
    "concat": (lambda x, y: tf.concat([x, y], 1), SEQUENCE, SEQUENCE),
    "split": (lambda x: tf.split(x, 2, 1), SEQUENCE),
    "last_step": (lambda x: x[:, -1], SEQUENCE),
    "sum_along": (tf.reduce_sum, MATRIX, COUNT),
    "band_part": (lambda x: tf.linalg.band_part(x, -1, 0), MATRIX),
    "space_to_depth": (lambda x: tf.nn.space_to_depth(x, 2), IMAGE),
    **each(tf, "ones_like shape size transpose", SEQUENCE),
    **each(tf, "unstack", MATRIX),
    **each(tf.linalg, "diag", MATRIX),
}

CONTROL_FLOW = {
    "cond": (lambda x: tf.cond(tf.reduce_mean(x) > 100, lambda: x / 255, lambda: x), MATRIX),
    "cond_on_length": (lambda x: tf.cond(tf.shape(x)[1] > 20, lambda: x[:, :20], lambda: x), SEQUENCE),
    "switch_case": (lambda x, y: tf.switch_case(y, [lambda: x, lambda: -x, lambda: x * x]), MATRIX, COUNT),
    "counted_loop": (
        lambda x, y: tf.while_loop(lambda i, _: i < y, lambda i, z: (i + 1, tf.sin(z)), (0, x)),
        MATRIX,
        COUNT,
    ),
    "loop_until": (doubled_until_large, MATRIX),
    "scan": (lambda x: tf.scan(lambda h, y: tf.tanh(h[None] @ weights(8, 8) + y)[0], x), floats(20, 8)),
}

GRAPHS = {**ELEMENTWISE, **REDUCTIONS, **LAYERS, **INDICES, **SHAPES, **CONTROL_FLOW}

#: Graphs whose conversion really is wrong, and how.
WRONG = {
    "fake_quant": "its grid is a step off TensorFlow's when the zero point falls halfway between two",
}
