"""Ops that TFLite lacks. Each model gives TensorFlow's answers, also on inputs that the check did not use."""

import numpy as np
import pytest
import tensorflow as tf

from modelbuild.testing import Workspace
from tflite.models import normal, repairs, runner, save, trace, verdict


def whole(x, dtype=tf.int32, scale=9):
    return tf.cast(tf.cast(tf.clip_by_value(x, -3, 3) * scale, tf.int32), dtype)


def volumes(x):
    for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d):
        yield from (
            pool(x, 2, 2, "VALID"),
            pool(x, [3, 2, 3], [2, 1, 2], "SAME"),
            pool(x, [1, 2, 2], 1, "SAME"),
        )
    yield tf.nn.convolution(x, normal(2, 2, 2, 4, 3), padding="SAME", dilations=[2, 1, 3])


def letterbox(x):
    import keras

    yield keras.ops.image.resize(x, (5, 11), pad_to_aspect_ratio=True)
    yield tf.cast(tf.range(tf.shape(x)[0]), tf.float32) * 0.0


def groups(x):
    yield tf.nn.conv3d(x, normal(2, 2, 1, 2, 6), [1] * 5, "SAME")


def windows(x):
    ties = tf.round(x)
    yield from tf.nn.max_pool_with_argmax(ties, 2, 2, "VALID")
    yield from tf.nn.max_pool_with_argmax(ties, [3, 2], [2, 1], "SAME", include_batch_in_index=True)
    yield tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [0, 1], [0, 0]])
    yield tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID")
    yield tf.nn.dilation2d(x, normal(2, 3, 4), [1, 1, 2, 1], "SAME", "NHWC", [1, 2, 1, 1])


def planes(x):
    spectrum = tf.signal.rfft2d(x)
    yield tf.signal.irfft2d(tf.square(spectrum))
    yield tf.signal.irfft2d(tf.signal.rfft2d(x, [4, 8]), [5, 7])
    shifted = tf.signal.fftshift(tf.signal.fft2d(tf.complex(x, -x * x)), [1, 2])
    yield tf.math.imag(tf.signal.ifft2d(shifted / tf.complex(x * x + 1, x)))
    yield tf.math.real(tf.signal.ifft(tf.signal.fft(shifted) * (1 + 2j)))


def integers(x):
    large = whole(x) * 70_000_001
    for a in (whole(x, tf.uint8), whole(x, tf.int8, 40), large, tf.cast(large, tf.int64) * 7):
        yield from (tf.roll(a, [1, -2], [1, 2]), tf.nn.space_to_depth(a, 2), tf.nn.depth_to_space(a, 2))
        yield from (tf.image.resize(a, [5, 3], "nearest"), tf.split(a, 2, 1)[1], tf.unstack(a, axis=2)[1])
        yield from (a * a[:, :1], tf.maximum(a, a[:, :1]), tf.cumsum(a, 1), tf.bitwise.left_shift(a, 3))
        yield tf.raw_ops.ResizeBilinear(images=a, size=[5, 3], half_pixel_centers=True)
    other = tf.reverse(large, [1])
    yield from (large & other, large | other[:, :1], large & 255, ~large, tf.sign(large), tf.nn.relu(large))
    yield from (tf.truncatemod(whole(x), -4), whole(x)[0, 0] @ whole(x)[0, 1], tf.nn.space_to_depth(x > 0, 2))


def long_integers(x):
    small = whole(x, tf.int64)
    large, divisors = small * 300_000_000_000_000_007, small * small * -1_000_003 + 7
    for a in (small, large):
        yield from (a // divisors, a // 3, tf.truncatediv(a, divisors), tf.argmax(a, 1), tf.argmin(a, -1))
    yield from (small**3, small @ small, tf.clip_by_value(small, 0, 6), tf.nn.relu6(whole(x)))


def unit_vectors(x):
    yield from (tf.math.l2_normalize(x * scale, -1, epsilon=1e-7) for scale in (1e-5, 2))


def rows(x):
    yield from (tf.math.cumprod(x, 1), tf.math.cumprod(x, -1, exclusive=True, reverse=True))
    yield from (tf.math.cumulative_logsumexp(x, 1), tf.math.reduce_euclidean_norm(x, 0))
    yield from (tf.atan2(x, x[:1]), tf.atan2(x, 2.0))
    steps = tf.sort(tf.round(x))
    yield from (tf.searchsorted(steps, tf.round(x), side) for side in ("left", "right"))
    yield from (tf.linalg.diag_part(x, k=1), tf.linalg.cross(x[:, :3], x[:, 2:]))
    yield from (tf.math.in_top_k([0, 1, 4, 3], x, 2), tf.raw_ops.NthElement(input=x, n=1))
    yield from (reduce(x, [0, 0, 2, 2]) for reduce in (tf.math.segment_max, tf.math.segment_mean))
    yield tf.pad(tf.reshape(x, [2, 1, 2, 1, 1, 5]), [[0, 1], [0, 0], [1, 1], [2, 0], [0, 0], [1, 0]])


def pixels(x):
    rgb = tf.round(tf.sigmoid(x) * 8) / 8
    yield from (tf.image.rgb_to_hsv(rgb), tf.image.hsv_to_rgb(rgb), tf.image.adjust_contrast(x, 1.5))
    yield from (tf.image.adjust_hue(rgb, 0.3), tf.image.adjust_saturation(rgb, 1.4))
    boxes = [[0.1, 0.2, 0.8, 0.9], [0.9, -0.3, 0.2, 1.2], [0, 0, 1, 1]]
    for method, size in (("bilinear", [3, 4]), ("nearest", [3, 4]), ("bilinear", [1, 2])):
        yield tf.image.crop_and_resize(x, boxes, [1, 0, 1], size, method, 7.0)


def growing(x):
    def collect(step, every, positive):
        row = x[:, step]
        positive = tf.cond(row[0, 0] > 0, lambda: positive.write(positive.size(), row[0]), lambda: positive)
        return step + 1, every.write(step * 2, row + every.read(tf.maximum(step * 2 - 2, 0))), positive

    every, positive = (tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False) for _ in "ab")
    start = (0, every.write(0, x[:, 0] * 0), positive.write(0, x[0, 0]))
    _, every, positive = tf.while_loop(lambda step, *_: step < tf.shape(x)[1], collect, start)
    yield from (every.stack(), positive.concat(), positive.size(), positive.gather([0, 0]))


def last_classes(x):
    import keras

    yield from (keras.ops.argmax(x, -1), keras.ops.argmin(x))


def tiny(x):
    for scale in (1e-9, 1e-4, 0.03, 1):
        yield from (
            tf.math.expm1(x * scale),
            tf.math.log1p(tf.abs(x * scale)),
            tf.math.log1p(tf.tanh(x) * scale / 2),
        )


def soft_suppression(x):
    corners = tf.sigmoid(x) * 0.4 + [0, 0, 0.6, 0.6]
    boxes = tf.concat([corners, corners[:2], tf.zeros([1, 4])], 0)
    scores = tf.concat([x[:, 0], x[:3, 1]], 0)
    yield from tf.image.non_max_suppression_with_scores(boxes, tf.sigmoid(scores), 8, 0.5, 0.05, 0.5)
    yield from tf.image.non_max_suppression_with_scores(boxes, scores, 12, 0.5, soft_nms_sigma=2.0)


def learned_rounding(x):
    fake, limits = tf.quantization, np.array([1, 2, 3], np.float32)
    kernel = fake.fake_quant_with_min_max_vars_per_channel(
        normal(2, 2, 2, 3), -limits, limits, narrow_range=True
    )
    yield tf.nn.conv2d(fake.fake_quant_with_min_max_vars(x, -3.0, 4.0), kernel, 1, "VALID")


def grids(x):
    fake = tf.quantization
    yield fake.fake_quant_with_min_max_args(x, -2, 2)
    for bits, narrow in ((4, False), (8, True), (3, False), (6, True), (10, False)):
        yield fake.fake_quant_with_min_max_vars(x, -1.0, 1.0, bits, narrow)


def flips(x):
    yield from (tf.reverse(x, [0, 2]), tf.reverse(x, [-1, 1]))


def patches(x):
    blocks = tf.reshape(x, [-1, 2, 1, 2, 2, 3, 2])
    yield tf.reshape(blocks[:, ::-1, :, 1, :, 1:, -1], [-1, 8])


def best(x):
    yield from (x[0:30], x[2:9, 1:3], tf.boolean_mask(x[:, 0], x[:, 1] > 0)[1:6])


# Each function, the shape that it is traced with, the shape that it is tried on, and its repair.
MODELS = [
    (volumes, [None, 5, 4, 7, 4], [2, 5, 4, 7, 4], "missing_builtin"),
    (windows, [None, 5, 6, 4], [2, 5, 6, 4], "missing_builtin"),
    (planes, [None, 6, 10], [2, 6, 10], "missing_builtin"),
    (integers, [2, 4, 4, 4], [2, 4, 4, 4], "missing_builtin"),
    (long_integers, [2, 4, 4], [2, 4, 4], "missing_builtin"),
    (unit_vectors, [3, 4], [3, 4], "l2_epsilon"),
    (rows, [4, 5], [4, 5], "missing_builtin"),
    (pixels, [2, 5, 6, 3], [2, 5, 6, 3], "missing_builtin"),
    (growing, [2, None, 3], [2, 7, 3], "missing_builtin"),
    (last_classes, [None, 3, 4], [2, 3, 4], "missing_builtin"),
    (tiny, [200], [200], "tiny_arguments"),
    (soft_suppression, [12, 4], [12, 4], "soft_nms"),
    (letterbox, [None, 8, 8, 3], [2, 8, 8, 3], "zero_product"),
    (grids, [200], [200], "fake_quant_grid"),
    (flips, [2, 3, 4], [2, 3, 4], "scattered_reverse"),
    (patches, [None, 48], [2, 48], "missing_builtin"),
    (best, [None, 4], [5, 4], "long_slice"),
]


def numbered(function):
    return lambda x: {f"y{number}": result for number, result in enumerate(function(x))}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("builtins"))
    for function, shape, *_ in MODELS:
        save(workspace, function.__name__, trace(numbered(function), x=shape))
    save(workspace, "groups", trace(numbered(groups), x=[None, 3, 4, 2, 4]))
    targets = {path.parent.name: {"source": path.parent.name} for path in workspace.root.glob("*/*_model.pb")}
    save(workspace, "trained", trace(numbered(learned_rounding), x=[1, 4, 4, 2]))
    targets["trained"] = {"source": "trained", "options": {"runtime": "micro"}}
    workspace.targets(targets, defaults={"backend": "tflite"})
    return workspace.build("//...", "-k")


@pytest.mark.parametrize(
    ("function", "traced", "tried", "repair"), MODELS, ids=[m[0].__name__ for m in MODELS]
)
def test_builtins_give_tensorflows_answers(build, function, traced, tried, repair):
    name = function.__name__
    assert (verdict(build, name), repairs(build, name)) == ("passed", [repair])
    x = normal(*tried, seed=5)
    actual = runner(build, name)(x=x)
    for output, tensor in trace(numbered(function), x=traced)(x=x).items():
        expected = tensor.numpy()
        allowed = 5e-6 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            actual[output], expected, rtol=0, atol=allowed, err_msg=output, strict=True
        )


def test_a_3d_convolution_keeps_its_groups(build):
    """TensorFlow runs one on a CPU only through XLA."""
    x = normal(2, 3, 4, 2, 4)
    expected = tf.function(numbered(groups), jit_compile=True)(x)["y0"]
    assert repairs(build, "groups") == ["grouped_conv3d"]
    np.testing.assert_allclose(runner(build, "groups")(x=x)["y0"], expected, atol=1e-5)


def test_learned_rounding_runs_on_micro_in_float(build):
    assert (verdict(build, "trained"), repairs(build, "trained")) == ("passed", ["micro_rounding"])


def test_an_argmax_from_keras_is_one_op(build):
    assert build.report(":last_classes")["tflite"]["ops"].keys() <= {"ARG_MAX", "ARG_MIN", "RESHAPE"}
