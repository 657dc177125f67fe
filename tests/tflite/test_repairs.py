import functools

import numpy as np
import pytest
import tensorflow as tf

from modelbuild.testing import Workspace
from tflite.models import normal, repairs, runner, save, trace, verdict


def activated_products(a, b):
    return {"relu": tf.nn.relu(a @ b), "clipped": tf.clip_by_value(tf.einsum("ij,jk->ik", a * 2, b), -1, 1)}


def elementwise(x):
    near_zero = {name: getattr(tf.math, name)(x / 8) for name in ("acos", "asin", "atanh", "tan")}
    anywhere = {name: getattr(tf.math, name)(x) for name in ("asinh", "atan", "cosh", "erf", "erfc", "sinh")}
    return {**near_zero, **anywhere, "acosh": tf.acosh(x * x + 1.5), "small_erf": tf.math.erf(x / 1e5)}


def indexing(x):
    return {
        "rolled": tf.roll(x, [-2, 7], [1, -1]),
        "widened": x[:, None, ..., None],
        "sliced": x[None, -1, ..., ::-2, None],
        "cut": x[..., None, : tf.shape(x)[1] - 3],
    }


def images(x):
    return {
        "tiles": tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
        "patches": tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 1, 1], "SAME"),
        "bicubic": tf.image.resize(x, [9, 11], "bicubic"),
        "legacy_bicubic": tf.compat.v1.image.resize_bicubic(x, [9, 11], align_corners=True),
        "area": tf.image.resize(x, [4, 3], "area"),
        "lanczos": tf.image.resize(x, [4, 5], "lanczos3", antialias=True),
    }


def in_a_loop(x):
    looped = tf.while_loop(lambda turn, _: turn < 3, lambda turn, y: (turn + 1, tf.atan(y) * 2), (0, x))[1]
    return {"looped": looped, "dots": tf.einsum("bij,bij->b", x, looped)}


def branching(x):
    tf.print(x)
    apart = tf.function(lambda y: y * y, experimental_attributes={"_noinline": True})
    choices = [lambda: x, lambda: -x, lambda: x * 3, lambda: x + 1]
    zero = tf.cast(x[0, 0] > 100, tf.int32)
    results = {f"case_{place + 1}": tf.switch_case(zero + place, choices) for place in range(-1, 5)}
    return {**results, "called": apart(x), "rows": tf.TensorArray(tf.float32, 3).unstack(x).gather([2, 0])}


def unsized_image(x):
    joined = tf.concat([tf.repeat(x, 2, 1), tf.repeat(-x, 2, 1)], -1)
    return {"y": tf.nn.conv2d(joined, normal(1, 1, 4, 2), 1, "SAME")}


def counting(x):
    ids = tf.cast(tf.abs(x), tf.int32)
    count = functools.partial(tf.math.bincount, ids, minlength=4, maxlength=4, axis=-1, dtype=tf.float32)
    return {"counts": count(), "marks": count(binary_output=True), "sums": count(weights=x)}


def spectra(x):
    spectrum = tf.signal.rfft(x, [16])
    turned = tf.complex(tf.abs(spectrum), 0.0) * tf.exp(tf.complex(0.0, tf.math.angle(spectrum + 9) * 2))
    return {
        "even": tf.signal.irfft(turned),
        "odd": tf.signal.irfft(spectrum, [11]),
        "cosines": tf.signal.dct(x),
    }


def frames(x):
    return {"y": tf.abs(tf.signal.stft(x, 10, 5, 12))}


def suppression(boxes, scores):
    return {"kept": tf.image.non_max_suppression(boxes, scores, 4, 0.5)}


def ratios(x):
    return {"y": tf.math.divide_no_nan(x, tf.round(x)) + tf.where(x > 0, 1.0, x)}


def save_tables(workspace):
    def table(keys, values, default):
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)

    tables = [
        table([9, -4, 2, 30, 7], [0.5, 1.5, 2.5, 3.5, 4.5], -1.0),
        table(["b", "a"], ["bee", "ay"], "?"),
    ]
    look_up = tf.function(lambda ids, words: {"weights": tables[0][ids], "spelt": tables[1][words]})
    specs = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.string)
    save(workspace, "tables", look_up.get_concrete_function(*specs), tables)


def save_buffer(workspace):
    rows, turn = tf.Variable(np.zeros((3, 2), np.float32)), tf.Variable(0)

    def push(x):
        rows.scatter_nd_update([[turn % 2]], x[None])
        rows[2, ::-1].assign(rows[2] + x)
        turn.assign_add(1)
        return {"y": rows.read_value()}

    save(workspace, "buffer", trace(push, x=[2]), [rows, turn])


# Each function, the shape that it is traced with, and the shape that it is tried on.
WITHOUT_BUILTINS = {
    "elementwise": (elementwise, [None], [1001]),
    "indexing": (indexing, [None, None, None], [2, 5, 4]),
    "images": (images, [2, 6, 8, 3], [2, 6, 8, 3]),
    "branching": (branching, [3, 2], [3, 2]),
    "unsized_image": (unsized_image, [None, None, None, 2], [1, 3, 2, 2]),
    "spectra": (spectra, [None, 12], [2, 12]),
    "counting": (counting, [None, 5], [2, 5]),
    "in_a_loop": (in_a_loop, [2, 3, 4], [2, 3, 4]),
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("repairs"))
    save(workspace, "activated", trace(activated_products, a=[None, 8], b=[8, 5]))
    save(workspace, "plain", trace(lambda a, b: {"y": a @ b + tf.nn.relu(a)}, a=[4, 8], b=[8, 8]))
    for name, (function, shape, _) in WITHOUT_BUILTINS.items():
        save(workspace, name, trace(function, x=shape))
    save(workspace, "suppression", trace(suppression, boxes=[3, 4], scores=[3]))
    save(workspace, "ratios", trace(ratios, x=[None, 2, 1, 2, 3]))
    save(workspace, "frames", trace(frames, x=[None, 30]))
    save(workspace, "softplus", trace(lambda x: {"y": tf.nn.softplus(x)}, x=[4]))
    save_tables(workspace)
    save_buffer(workspace)
    targets = {
        path.parent.name: {"source": path.parent.name} for path in workspace.root.glob("*/saved_model.pb")
    }
    targets["padded"] = {"source": "suppression", "repairs": {"padded_nms": False}}
    targets["too_short"] = {"source": "ratios", "repairs": {"short_broadcast": False}}
    targets["dropped"] = {"source": "activated", "repairs": {"dropped_activation": False}}
    targets["unexpanded"] = {"source": "images", "repairs": {"missing_builtin": False}}
    workspace.targets(targets, defaults={"backend": "tflite"})
    return workspace.build("//...", "-k")


def assert_matches(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(
            actual[name], value, atol=1e-6 * np.abs(value).max(), rtol=1e-6, err_msg=name
        )


def test_the_activation_after_a_product_of_inputs_is_kept(build):
    a, b = normal(4, 8), normal(8, 5, seed=1)
    assert (verdict(build, "activated"), repairs(build, "activated")) == ("passed", ["dropped_activation"])
    assert_matches(runner(build, "activated")(a=a, b=b), activated_products(a, b))


@pytest.mark.parametrize("name", ["dropped", "padded", "too_short"])
def test_without_its_repair_a_wrong_conversion_fails_the_check(build, name):
    assert build.target(f":{name}")["check"]["status"] == "failed"


def test_a_product_with_no_activation_is_left_alone(build):
    assert (verdict(build, "plain"), repairs(build, "plain")) == ("passed", [])
    assert "BATCH_MATMUL" in build.report(":plain")["tflite"]["ops"]


@pytest.mark.parametrize("name", WITHOUT_BUILTINS)
def test_ops_without_a_builtin_are_written_with_builtins(build, name):
    function, _, shape = WITHOUT_BUILTINS[name]
    x = np.random.default_rng(0).uniform(-6, 6, shape).astype(np.float32)
    assert (verdict(build, name), repairs(build, name)) == ("passed", ["missing_builtin"])
    assert_matches(runner(build, name)(x=x), function(tf.constant(x)))


def test_without_that_repair_they_are_refused(build):
    assert "ExtractImagePatches" in build.target(":unexpanded")["error"]["message"]


def test_tables_of_any_types_are_looked_up(build):
    assert (verdict(build, "tables"), repairs(build, "tables")) == ("passed", ["missing_builtin"])
    ids, words = np.array([-9, -4, 2, 3, 7, 9, 30, 31], np.int32), np.array([b"a", b"c", b"b"])
    found = runner(build, "tables")(ids=ids, words=words)
    assert found["weights"].tolist() == [-1, 1.5, 2.5, -1, 4.5, 0.5, 3.5, -1]
    assert found["spelt"].tolist() == [b"ay", b"?", b"bee"]


def test_parts_of_a_variable_are_written_in_order(build):
    assert (verdict(build, "buffer"), repairs(build, "buffer")) == ("passed", ["missing_builtin"])
    push = runner(build, "buffer")
    assert push(x=np.float32([1, 2]))["y"].tolist() == [[1, 2], [0, 0], [2, 1]]
    assert push(x=np.float32([10, 20]))["y"].tolist() == [[1, 2], [10, 20], [21, 12]]


def test_suppressed_boxes_are_not_padded(build):
    assert verdict(build, "suppression") == "passed"
    assert repairs(build, "suppression") == ["padded_nms", "flat_boxes"]
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]])
    kept = runner(build, "suppression")(boxes=boxes, scores=np.float32([0.2, 0.9, -0.5]))["kept"]
    assert kept.tolist() == [1, 2]


def test_a_box_with_no_area_is_chosen_once(build):
    boxes = np.float32([[0, 1, 2, 1], [0, 1, 2, 1], [0, 0, 2, 2]])
    kept = runner(build, "suppression")(boxes=boxes, scores=np.float32([0.9, 0.8, 0.7]))["kept"]
    assert kept.tolist() == [0, 1, 2]


def test_a_select_over_five_axes_keeps_its_batch_free(build):
    assert (verdict(build, "ratios"), repairs(build, "ratios")) == ("passed", ["short_broadcast"])
    x = normal(3, 2, 1, 2, 3)
    assert_matches(runner(build, "ratios")(x=x), ratios(tf.constant(x)))


def test_a_transform_may_have_any_length(build):
    assert (verdict(build, "frames"), repairs(build, "frames")) == ("passed", ["fft_length"])
    assert_matches(runner(build, "frames")(x=normal(2, 30)), frames(normal(2, 30)))


def test_softplus_does_not_overflow(build):
    assert (verdict(build, "softplus"), repairs(build, "softplus")) == ("passed", ["softplus_overflow"])
    y = runner(build, "softplus")(x=np.float32([-200, 0, 1, 200]))["y"]
    np.testing.assert_allclose(y, np.logaddexp(0, [-200, 0, 1, 200]), atol=1e-6)
