"""Models that load, and would come out wrong or unusable."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from modelbuild_tf.private import SavedModel

BOTH_VERSIONS = pytest.mark.parametrize("keras", [keras, tf_keras], ids=["keras3", "keras2"])


def functional(keras, shape, call, **settings):
    x = keras.Input(shape, name="x", **settings)
    return keras.Model(x, keras.layers.Identity(name="y", dtype=settings.get("dtype"))(call(x)))


def convolutional(keras, rank, layout):
    layers, axis = keras.layers, 1 if layout == "channels_first" else -1

    def call(x):
        def layer(name, *arguments, **settings):
            return getattr(layers, name.replace("?", f"{rank}D"))(*arguments, data_format=layout, **settings)

        padded = layer("ZeroPadding?", 1)(x) if rank > 1 else x
        y = layer("Conv?", 3, 2, strides=(2, 1, 1)[:rank], padding="same")(padded)
        y = layers.BatchNormalization(axis, moving_mean_initializer="ones", gamma_initializer="normal")(y)
        y = layers.Concatenate(axis)([layers.ReLU()(y), y * 2.0])
        y = layer("Conv?Transpose", 2, 2, bias_initializer="normal")(
            layer("MaxPooling?", (1, 2, 1)[:rank])(y)
        )
        return layer("AveragePooling?", 2)(layer("DepthwiseConv?", 2)(y) if rank == 2 else y)

    size = (6, 7, 3)[:rank]
    return functional(keras, (2, *size) if axis == 1 else (*size, 2), call)


@pytest.mark.parametrize(
    ("keras", "rank"), [(keras, 1), (keras, 2), (tf_keras, 1), (tf_keras, 2), (tf_keras, 3)]
)
def test_channels_first_gives_what_channels_last_does(keras, rank, saved, imported, noise):
    model, twin = (convolutional(keras, rank, f"channels_{end}") for end in ("first", "last"))
    twin.set_weights(model.get_weights())
    x = noise(2, *model.input_shape[1:])
    result = imported(saved(model, "model.keras"))
    result.assert_gives({"x": x}, {"y": np.moveaxis(twin(np.moveaxis(x, 1, -1)), -1, 1)})
    assert "channels_first" in result.interface.repairs
    assert rank == 1 or result.ops.count("Transpose") == 2
    assert result.outputs["y"].shape == model.output_shape


@pytest.mark.parametrize("shape", [(4, 4, 2), (3,)])
def test_batch_normalization_in_training_mode_has_no_state(shape, saved, imported, noise):
    normalization = tf_keras.layers.BatchNormalization(gamma_initializer="normal", beta_initializer="normal")
    model, x = functional(tf_keras, shape, lambda x: normalization(x, training=True)), noise(3, *shape)
    result = imported(saved(model, "model.h5"))
    result.assert_gives({"x": x}, {"y": model(x)}, {"y": model(x)})
    assert ("training_batch_norm" in result.interface.repairs, result.interface.state) == (True, ())
    assert not any("BatchNorm" in op for op in result.ops)


def test_moving_averages_that_a_result_uses_are_still_updated(saved, imported, noise):
    normalization = tf_keras.layers.BatchNormalization(momentum=0.5)
    model = functional(
        tf_keras, (2, 2, 3), lambda x: normalization(normalization(x * 3.0, training=True) + x)
    )
    result, x = imported(saved(model, "model.h5")), noise(2, 2, 2, 3)
    result.assert_gives({"x": x}, {"y": model(x)}, {"y": model(x)})


@BOTH_VERSIONS
def test_float64_becomes_float32_on_request(keras, saved, imported, noise):
    dense = keras.layers.Dense(2, "tanh", dtype="float64")
    model, x = functional(keras, (3,), dense, dtype="float64"), noise(1, 3).astype(float)
    path = saved(model, "model.keras")
    assert imported(path).interface.precision == "float64"
    result = imported(path, needs=["float32"])
    result.assert_gives({"x": x}, {"y": model(x)})
    assert (result.interface.precision, result.outputs["y"].dtype) == ("float32", "float64")
    narrow = imported(path, needs=["float32", "float32_ports"])
    assert (narrow.inputs["x"].dtype, narrow.outputs["y"].dtype, "Cast" in narrow.ops) == (
        "float32",
        "float32",
        False,
    )


def exported(tmp_path, *augmentation):
    steps = [keras.Input((6, 6, 3), name="x"), *augmentation, keras.layers.Conv2D(2, 3)]
    (model := keras.Sequential(steps)).export(tmp_path / "exported", verbose=False)
    return model, tmp_path / "exported"


def test_augmentation_that_an_export_left_on_is_removed(imported, noise, tmp_path):
    layers = keras.layers
    first = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.2, name="turn")])
    model, path = exported(tmp_path, first, layers.Rescaling(2), layers.RandomContrast(0.3, name="vary"))
    result, x = imported(path), noise(2, 6, 6, 3)
    result.assert_gives({"x": x}, {"output_0": model(x, training=False)})
    assert result.interface.repairs == ("augmentation",)
    assert (result.interface.state, result.interface.unchecked) == ((), None)
    assert "random" in imported(path, off=["augmentation"]).interface.unchecked


def test_noise_that_was_asked_for_is_not_taken_for_augmentation(imported, tmp_path):
    model = functional(keras, (6, 6, 3), lambda x: keras.layers.GaussianNoise(1.0)(x, training=True))
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x, training=True), [tf.TensorSpec([None, 6, 6, 3])])
    archive.write_out(tmp_path / "exported", verbose=False)
    assert "random" in imported(tmp_path / "exported").interface.unchecked


def test_augmentation_that_cannot_be_removed_is_named(refused, tmp_path):
    _, path = exported(tmp_path, keras.layers.RandomCrop(4, 4, name="random_crop"))
    assert "`random_crop`" in refused("augmentation", path).message


def test_a_tensorflow_1_0_signature_is_read_from_its_graph(imported, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.negative(tf.compat.v1.placeholder(tf.int32, name="x"), name="y")
    saved = SavedModel(saved_model_schema_version=1)
    meta_graph = saved.meta_graphs.add(graph_def=graph.as_graph_def())
    meta_graph.graph_def.versions.producer = 21
    meta_graph.graph_def.node[0].attr["shape"].shape.Clear()
    signature = meta_graph.signature_def["serving_default"]
    for ports, name in ((signature.inputs, "x"), (signature.outputs, "y")):
        ports[name].name, ports[name].dtype = f"{name}:0", tf.float32.as_datatype_enum
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
    assert (imported(tmp_path).inputs["x"].shape, imported(tmp_path).inputs["x"].dtype) == (None, "int32")
    imported(tmp_path, inputs={"x": {"shape": (1, 2)}}).assert_gives(
        {"x": np.int32([[1, 2]])}, {"y": [[-1, -2]]}
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_classes_per_detection": 2}, {"use_regular_nms": True, "detections_per_class": 2}],
    ids=["fast", "two classes", "regular"],
)
def test_a_detectors_stand_in_computes_what_tflites_op_does(settings, detector, saved, imported, noise):
    from ai_edge_litert.interpreter import Interpreter

    module, x = detector(**settings), noise(1, 20, 8)
    result = imported(path := saved(module, signatures=module.detect))
    converter = tf.lite.TFLiteConverter.from_saved_model(str(path))
    converter.allow_custom_ops = True
    expected = Interpreter(model_content=converter.convert()).get_signature_runner()(x=x)
    assert expected["output_0"] == 6
    result.assert_gives({"x": x}, expected)
    assert not result.interface.unchecked
    assert "stands in" in imported(path, off=["detection_stand_in"]).interface.unchecked
