"""Repaired models through the command: each is built, and checked against its source."""

import keras
import pytest
import tensorflow as tf
import tf_keras

from modelbuild.testing import Workspace


def quantized(mode):
    layers = keras.layers
    steps = [layers.Embedding(9, 128), layers.EinsumDense("abc,cd->abd", (2, 128)), layers.Flatten()]
    model = keras.Sequential([keras.Input((2,), dtype="int32"), *steps, layers.Dense(256)])
    model.quantize(mode)
    return model


def channels_first():
    layers, first = tf_keras.layers, {"data_format": "channels_first"}
    steps = [
        layers.Conv1D(4, 3, dilation_rate=2, activation="relu", **first),
        layers.AveragePooling1D(**first),
    ]
    return tf_keras.Sequential([tf_keras.Input((3, 12)), *steps, layers.GlobalMaxPooling1D(**first)])


def float64():
    return keras.Sequential([keras.Input((3,), dtype="float64"), keras.layers.Dense(2, dtype="float64")])


def without_xla_kernels():
    layers, ids, image = keras.layers, keras.Input((5,), dtype="int32"), keras.Input((4, 6, 2))
    encodings = [layers.CategoryEncoding(9, mode)(ids) for mode in ("multi_hot", "count")]
    sizes = [layers.Resizing(5, 3, method)(image) for method in ("bicubic", "lanczos3")]
    return keras.Model([ids, image], [*encodings, *sizes, layers.IntegerLookup(vocabulary=[3, 1, 7])(ids)])


BACKENDS = ["tflite", "xla", "mlrt"]
MODELS = {
    "int8": lambda: quantized("int8"),
    "float8": lambda: quantized("float8"),
    "int4": lambda: quantized("int4"),
    "channels_first": channels_first,
    "float64": float64,
}


@pytest.fixture(scope="module")
def build(tmp_path_factory, detector):
    keras.utils.set_random_seed(0)
    workspace = Workspace(tmp_path_factory.mktemp("repaired"))
    for name, make in MODELS.items():
        make().save(workspace.root / f"{name}.keras")
    # With this threshold, some samples fill every row of the outputs and others do not.
    module = detector(nms_score_threshold=0.8)
    tf.saved_model.save(module, str(workspace.root / "detector"), signatures=module.detect)
    targets = {name: {"source": f"{name}.keras", "backend": "tflite"} for name in MODELS}
    without_xla_kernels().save(workspace.root / "kernels.keras")
    targets["kernels"] = {"source": "kernels.keras", "backend": "xla"}
    workspace.targets(targets | {name: {"source": "detector", "backend": name} for name in BACKENDS})
    return workspace.build("-k", "//:all")


@pytest.mark.parametrize("name", [*MODELS, *BACKENDS, "kernels"])
def test_it_passes_its_check(build, name):
    target = build.target(f"//:{name}")
    assert target["check"]["status"] == "passed", target["error"]


def test_int8_weights_stay_int8(build):
    weights = 128 * (9 + 128 + 2 * 256)
    assert weights < build.outputs("//:int8")[0].stat().st_size < 1.3 * weights


def test_a_detector_keeps_tflites_op(build):
    assert b"TFLite_Detection_PostProcess" in build.outputs("//:tflite")[0].read_bytes()
