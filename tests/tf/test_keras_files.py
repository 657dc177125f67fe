"""Keras files that Keras itself does not load, or loads wrongly."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tf_keras
from keras import layers, ops

from modelbuild import File
from modelbuild_tf.sources.keras import file as keras_file

FIXTURES = Path(__file__).parent / "fixtures"


def assert_answers(result, x, y):
    (name,), (output,) = result.inputs, result.outputs
    result.assert_gives({name: x}, {output: y})


def functional(shape, call, keras=keras, **settings):
    x = keras.Input(shape, name="x", **settings)
    return keras.Model(x, call(x))


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("keras-*")), ids=lambda folder: folder.name)
def test_files_of_early_keras_3_give_their_answers(folder, imported):
    answers = sorted(folder.glob("*.npz"))
    repairs = set()
    for path in answers:
        assert_answers(result := imported(path.with_suffix("")), **np.load(path))
        repairs.update(result.interface.repairs)
    assert (len(answers), repairs) == (5, {"old_keras3", "keras3_hdf5"})


def test_tfmots_wrappers_give_tfmots_answers(imported):
    folder = FIXTURES / "tfmot-0.8.1"
    for name in ("aware.h5", "aware.keras", "four_bits.h5", "pruned.h5", "pruned.keras"):
        result = imported(folder / name)
        assert_answers(result, **(answer := np.load(folder / f"{name}.npz")))
        assert answer["y"].std(axis=0).max() > 0.003
        assert "tfmot_wrappers" in result.interface.repairs
        assert ("FakeQuantWithMinMaxVars" in result.ops) != name.startswith("pruned")
        assert not result.interface.state
    result = imported(folder / "pruned_saved_model")
    assert_answers(result, **np.load(folder / "pruned_saved_model.npz"))
    assert (result.interface.repairs, result.interface.state) == (("pruning_masks",), ())


@pytest.mark.parametrize(
    "call",
    [
        lambda x: layers.Add()([x, 2 * x]) + (1 - x / 3) ** 2 - abs(x) * np.float32([1, 2, 3]),
        lambda x: ops.mean(ops.concatenate([ops.softmax(x), ops.pad(x, 0)[..., ::-1]], 1), axis=(1, 2)),
        keras.applications.resnet50.preprocess_input,
        lambda x: layers.Softmax(axis=[1, 2])(layers.Attention()([x, x])),
    ],
    ids=["operators", "ops", "preprocess_input", "settings"],
)
def test_keras_3_hdf5_files_keep_their_ops_and_settings(call, saved, imported, noise):
    model, x = functional((4, 3), call), noise(2, 4, 3)
    result = imported(saved(model, "model.h5"))
    assert result.interface.repairs == ("keras3_hdf5",)
    assert_answers(result, x, model(x))


def test_a_vocabulary_that_hdf5_lacks_comes_from_a_file(saved, imported, refused, tmp_path):
    vectorize = layers.TextVectorization(output_sequence_length=3, name="words")
    vectorize.adapt(["the cat sat", "the café"])
    path = saved(functional((1,), vectorize, dtype="string"), "model.h5")
    assert "source.vocabularies: {words:" in refused("missing_vocabulary", path).hint
    (words := tmp_path / "words.txt").write_text("\r\n".join(vectorize.get_vocabulary()), "utf-8-sig")
    x = np.array([["The café ran".encode()]], object)
    assert_answers(imported(path, vocabularies={"words": File(words)}), x, vectorize([["The café ran"]]))
    words.write_text("the\ncat\n")
    assert "2 lines" in refused("missing_vocabulary", path, vocabularies={"words": File(words)}).message


def test_tf_idf_weights_that_hdf5_lacks_need_another_file(saved, refused):
    (vectorize := layers.TextVectorization(output_mode="tf_idf")).adapt(["the cat sat", "the dog"])
    path = saved(functional((1,), vectorize, dtype="string"), "model.h5")
    assert "TF-IDF" in refused("missing_vocabulary", path).message


@pytest.mark.parametrize(
    ("keras", "weights"),
    [
        (keras, "model.weights.h5"),
        (tf_keras, "model.h5"),
        (tf_keras, "model.weights.h5"),
        (tf_keras, "saved/last"),
    ],
)
def test_an_architecture_takes_its_weights(keras, weights, imported, refused, noise, tmp_path):
    model, x = functional((3,), keras.layers.Dense(2), keras), noise(1, 3)
    (path := tmp_path / "model.json").write_text(model.to_json())
    assert "weights:" in refused("missing_variables", path).hint
    model.save_weights(str(tmp_path / weights))
    if weights.startswith("model"):
        assert_answers(imported(path), x, model(x))
    given = (tmp_path / weights.split("/")[0]).rename(tmp_path / "renamed")
    path.write_text(json.dumps(model.to_json()), "utf-16")
    assert_answers(imported(path, weights=File(given)), x, model(x))
    path.write_text(functional((3,), keras.layers.Dense(5), keras).to_json())
    refused("wrong_weights", path, weights=File(given))


def test_an_archive_that_expands_too_far_is_refused_unread(saved, refused, monkeypatch):
    path = saved(functional((3,), layers.ReLU()), "model.keras")
    monkeypatch.setattr(
        keras_file, "MOST_CONFIG_BYTES", zipfile.ZipFile(path).getinfo("config.json").file_size - 1
    )
    assert "config.json" in refused("model_too_large", path).message


def test_an_attention_layer_keeps_its_int8_parts(saved, imported, refused, noise):
    model, x = functional((3, 4), lambda x: layers.MultiHeadAttention(2, 2)(x, x)), noise(1, 3, 4)
    model.quantize("int8")
    result = imported(path := saved(model, "model.keras"))
    assert_answers(result, x, model(x))
    assert result.interface.repairs == ("quantized_sublayers",)
    refused("load_failed", path, off=["quantized_sublayers"])
