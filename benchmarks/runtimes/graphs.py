"""Writes SavedModels that use TFLite's ops at each rank and type, with calibration samples.

python graphs.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

SIZES = (2, 3, 2, 3, 4, 6)
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def positive(x):
    return tf.abs(x) + 0.5


def unary(x, y):
    plain = (
        tf.abs, tf.negative, tf.exp, tf.sin, tf.cos, tf.square, tf.sign, tf.floor, tf.math.ceil, tf.round,
        tf.tanh, tf.sigmoid, tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.leaky_relu, tf.nn.gelu, tf.nn.softmax,
        tf.nn.log_softmax,
    )  # fmt: skip
    yield from (function(x) for function in plain)
    yield from (function(positive(x)) for function in (tf.sqrt, tf.math.rsqrt, tf.math.log))
    yield tf.nn.gelu(x, approximate=True)
    yield 0.5 * x * (1 + tf.math.erf(x / 2**0.5))
    yield x * tf.nn.relu6(x + 3) * (1 / 6)
    yield tf.clip_by_value(x, -1, 1)
    yield tf.clip_by_value(x, 0, 1)
    yield tf.nn.l2_normalize(x, -1)


def binary(x, y):
    arithmetic = (tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.math.squared_difference)
    divisions = (tf.divide, tf.math.floordiv, tf.math.floormod)
    comparisons = (tf.less, tf.less_equal, tf.greater, tf.greater_equal, tf.equal, tf.not_equal)
    for other in (y, x * x, tf.reduce_max(y)):
        yield from (function(x, other) for function in (*arithmetic, *comparisons))
        yield from (function(x, positive(other)) for function in divisions)
        yield tf.pow(positive(x), other)
        yield tf.where(other > 0, x, other)
        yield tf.logical_and(other > 0, x > 0)
    yield tf.nn.relu(x) - normal(x.shape[-1]) * tf.nn.relu(-x)
    yield tf.add_n([x, x * x, tf.abs(x)])


def moves(x, y):
    rank, last = x.shape.rank, x.shape.rank - 1
    yield tf.transpose(x)
    yield from (tf.reverse(x, axes) for axes in ([0], [last], sorted({0, last}), list(range(rank))[-2:]))
    yield from (tf.pad(x, [[1, 2]] * rank, constant_values=tf.cast(value, x.dtype)) for value in (0, 1))
    yield tf.pad(x, [[0, 0]] * last + [[1, 1]], "REFLECT")
    yield tf.slice(x, [1] * rank, [1] * rank)
    yield x[..., ::2]
    yield x[1, ...]
    yield tf.concat([x, x * x], -1)
    yield tf.stack([x, x * x], 1)
    yield tf.split(x, 2, -1)[1]
    yield tf.split(x, [2, 4], -1)[1]
    yield tf.unstack(x)[1]
    yield tf.tile(x, [2] * rank)
    yield tf.broadcast_to(y, x.shape)
    yield from (tf.gather(x, [1, 0, 1], axis=axis) for axis in {0, last})
    yield tf.gather_nd(x, [[1], [0]])
    for reduce in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod):
        yield from (reduce(x, axis, keepdims=keeps) for axis, keeps in ((-1, True), (0, False)))
    yield from (tf.argmax(x, -1), tf.argmin(x, 0), tf.cumsum(x, last), tf.math.top_k(x, 2).values)


def integers(x, y):
    for dtype in (tf.int32, tf.int64):
        a, b = tf.cast(x * 9, dtype), tf.cast(y * 9, dtype)
        functions = (tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.less, tf.equal)
        yield from (function(a, other) for function in functions for other in (b, a * a))
        yield from (tf.where(a > 0, a, b), tf.negative(a), tf.transpose(a), tf.reverse(a, [0]), a[..., ::2])
        yield from (tf.pad(a, [[1, 1]] * a.shape.rank), tf.reduce_sum(a, -1), tf.cast(a, tf.float32))
    a, b = tf.cast(x * 9, tf.int32), tf.cast(y * 9, tf.int32)
    yield from (tf.abs(a), tf.sign(a), a // (b * b + 1), a % (b * b + 1), tf.one_hot(a, 3), tf.cumsum(a))
    flags = x > 0
    yield from (tf.transpose(flags), tf.reduce_any(flags, 0), flags[..., ::2], tf.concat([flags, ~flags], 0))
    yield from (tf.gather(flags, [1, 0]), tf.stack([flags, ~flags]), tf.tile(flags, [2] * x.shape.rank))


def layers(rows, sequence, image, video, ids):
    for x in (rows, sequence, image):
        yield tf.nn.relu(tf.tensordot(x, normal(64, 32), 1) + normal(32))
        yield tf.matmul(x, normal(64, 48))
    yield tf.matmul(sequence, sequence * sequence, transpose_b=True)
    yield tf.matmul(image, image * image, transpose_b=True)
    yield tf.matmul(image, normal(1, 6, 64, 8))
    yield tf.gather(normal(64, 64), tf.cast(tf.abs(ids) * 9, tf.int32))
    for dilation in (1, 2):
        yield tf.nn.conv2d(image, normal(3, 3, 64, 8), 1, "SAME", dilations=dilation) + normal(8)
        yield tf.nn.depthwise_conv2d(image, normal(5, 5, 64, 1), [1] * 4, "SAME", dilations=[dilation] * 2)
    yield tf.nn.depthwise_conv2d(image, normal(3, 3, 64, 2), [1] * 4, "VALID")
    yield tf.nn.conv2d(image, normal(3, 3, 16, 8), 2, "SAME")
    transposed = tf.nn.conv2d_transpose(image, normal(3, 3, 8, 64), [1, 12, 12, 8], 2)
    yield from (transposed, tf.nn.relu(tf.nn.conv2d_transpose(image, normal(2, 2, 8, 64), [1, 12, 12, 8], 2)))
    yield tf.nn.conv3d(video, normal(2, 2, 2, 4, 8), [1] * 5, "SAME")
    yield from (pool(image, 3, 2, "SAME") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d))
    yield from (tf.image.resize(image, [9, 11], method) for method in ("bilinear", "nearest"))
    yield from (tf.nn.space_to_depth(image, 2), tf.nn.depth_to_space(image, 2), tf.reduce_mean(image, [1, 2]))


def models():
    """Each model's name, function and inputs' shapes."""
    for function in (unary, binary, moves, integers):
        for rank in (2, 4, 5, 6):
            shape = SIZES[-rank:]
            broadcast = tuple(1 if axis % 2 else size for axis, size in enumerate(shape))
            yield f"{function.__name__}_{rank}", function, {"x": shape, "y": broadcast}
    shapes = {"rows": (1, 64), "sequence": (1, 3, 64), "image": (1, 6, 6, 64), "video": (1, 3, 3, 3, 4)}
    yield "layers", layers, {**shapes, "ids": (1, 5)}


def save(folder, function, shapes):
    def numbered(**inputs):
        return {f"y{number}": result for number, result in enumerate(function(**inputs))}

    specs = {name: tf.TensorSpec(shape, name=name) for name, shape in shapes.items()}
    signature = tf.function(numbered, autograph=False).get_concrete_function(**specs)
    tf.saved_model.save(tf.Module(), folder / "model", signature)
    np.savez(folder / "samples.npz", **{name: normal(8, *shape) for name, shape in shapes.items()})


if __name__ == "__main__":
    for name, function, shapes in models():
        save(Path(sys.argv[1], name), function, shapes)
